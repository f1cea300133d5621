"""The commands in the manual print what it shows, and it names every flag."""

import re
import shutil
import subprocess

import pytest
import yaml

from fourfold.cli.commands import app
from tests.cli.command import ROOT, run
from tests.support import example

MANUAL = (ROOT / "docs/reference/command-line.md").read_text("utf-8")
SESSIONS = re.findall(r"(?s)```console\n\$ fourfold (.*?)\n(.*?)```", MANUAL.replace("\\\n", ""))


@pytest.mark.parametrize(("command", "shown"), SESSIONS, ids=[command.split()[0] for command, _ in SESSIONS])
def test_example(command, shown, monkeypatch):
    monkeypatch.chdir(ROOT)
    outcome = run(command)
    assert (outcome.code, outcome.out) == (0, shown)


def test_every_example_is_run():
    assert len(SESSIONS) == MANUAL.count("$ fourfold") > 0


@pytest.mark.parametrize("command", [name for name in app if not name.startswith("-")])
def test_every_flag_is_named(command):
    flags = set(re.findall(r"--[a-z-]+", run(command, "--help").out)) - {"--inclusive"}
    assert flags <= set(re.findall(r"--[a-z-]+", MANUAL))


@pytest.mark.skipif(not shutil.which("bash"), reason="the job is written for bash")
@pytest.mark.parametrize(("candidate", "code"), [("p_hgb", 0), ("p_logistic", 1)])
def test_the_ci_job_gates_and_fills_the_summary(candidate, code, tmp_path, monkeypatch):
    workflow = yaml.safe_load(re.search(r"(?s)```yaml\n(.*?)```", MANUAL)[1])
    # A pull request from a fork gets no more.
    assert workflow["permissions"] == {"contents": "read"}
    steps = workflow["jobs"]["gate"]["steps"]
    (script,) = [step["run"] for step in steps if "fourfold check" in step.get("run", "")]
    # The shell only expands the words, and the commands run here.
    shown = subprocess.check_output(["bash", "-c", 'fourfold() { printf "%q " "$@"; echo; }\n' + script], text=True)
    production = "p_logistic" if candidate == "p_hgb" else "p_hgb"
    columns = {"y": "income_over_50k", "production": production, "candidate": candidate, "region": "sex"}
    example("income").head(3000).select(**columns).write_csv(tmp_path / "predictions.csv")
    monkeypatch.chdir(tmp_path)
    assert [run(line).code for line in shown.splitlines()] == [0, code]
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(summary := tmp_path / "job summary"))
    subprocess.check_call(["bash", "-c", steps[-1]["run"]])
    assert summary.read_bytes() == (tmp_path / "gate.md").read_bytes()
    assert ("| fail |" in (tmp_path / "gate.md").read_text("utf-8")) == bool(code)
