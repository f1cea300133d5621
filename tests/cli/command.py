"""Run the real command, in this process for speed."""

import io
import json
import shlex
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

from fourfold.cli import main

ROOT = Path(__file__).parents[2]
SPAM = [ROOT / "reports/spam/spam.csv", "--label is_spam --score pred"]
INCOME = [ROOT / "reports/income/income.csv", "--label income_over_50k"]


@dataclass(frozen=True)
class Outcome:
    code: int
    out: str
    err: str


def words(*parts: str | Path) -> list[str]:
    """Text is split as a shell would split it, and a path is one word."""
    return [word for part in parts for word in ([str(part)] if isinstance(part, Path) else shlex.split(part))]


def run(*parts: str | Path, stdin: bytes = b"") -> Outcome:
    out, err = io.StringIO(), io.StringIO()
    with redirect_stdout(out), redirect_stderr(err), patch.object(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin))):
        code = main(words(*parts))
    return Outcome(code, out.getvalue(), err.getvalue())


def rows(*parts: str | Path, stdin: bytes = b"") -> list[dict]:
    outcome = run(*parts, "--format json", stdin=stdin)
    assert outcome.code == 0, outcome.err
    return json.loads(outcome.out)


def refusal(*parts: str | Path, stdin: bytes = b"") -> str:
    """The message of a command that must refuse: exit code 2, one line, and nothing on standard output."""
    outcome = run(*parts, stdin=stdin)
    assert (outcome.code, outcome.out) == (2, ""), outcome
    assert outcome.err.startswith("Error: "), outcome.err
    assert outcome.err.count("\n") == 1, outcome.err
    return outcome.err
