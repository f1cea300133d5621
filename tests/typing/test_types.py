"""What a type checker tells users about their code."""

import subprocess
import sys
from pathlib import Path

from tests.docs.pages import as_scripts
from tests.support import ROOT


def test_mypy_accepts_the_examples_in_the_docs_and_catches_misuse(tmp_path):
    files, cache = [Path(__file__).with_name("sample.py"), *as_scripts(tmp_path)], ROOT / ".mypy_cache" / "sample"
    command = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", f"--cache-dir={cache}", *files]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
