"""What a type checker tells users about their code."""

import subprocess
import sys
from pathlib import Path

from tests.support import ROOT


def test_mypy_accepts_sound_code_and_catches_misuse():
    sample, cache = Path(__file__).with_name("sample.py"), ROOT / ".mypy_cache" / "sample"
    command = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", f"--cache-dir={cache}", sample]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
