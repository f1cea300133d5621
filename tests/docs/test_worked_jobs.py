"""The worked scripts run, and so do the commands that their README gives for the same jobs."""

import re
import runpy
import shutil

import pytest

from tests.cli.command import run
from tests.support import ROOT

COMMANDS = re.findall(r"(?m)^fourfold (.*)", (ROOT / "reports/README.md").read_text("utf-8").replace("\\\n", ""))


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        # The prompt that refuses the hard items comes last.
        ("guardrail", r"prompt 8 +f1 .* 8 .* false"),
        # The logits were made 1.8 times too large.
        ("router", r"(?m)^1\.[78]\d*$"),
        ("credit", r"points +10 "),
    ],
)
def test_a_job_in_python_and_with_the_command(name, shown, tmp_path, monkeypatch, capsys):
    shutil.copytree(ROOT / "reports" / name, tmp_path / "reports" / name)
    monkeypatch.chdir(tmp_path)
    runpy.run_path(f"reports/{name}/{name}.py")
    assert re.search(shown, capsys.readouterr().out)
    outcomes = [run(line) for line in COMMANDS if f"/{name}/" in line]
    assert {(each.code, bool(each.out)) for each in outcomes} == {(0, True)}
