"""The commands in the manual print what it shows, and it names every flag."""

import re

import pytest

from fourfold.cli.commands import app
from tests.cli.command import ROOT, run

MANUAL = (ROOT / "docs/command-line.md").read_text("utf-8")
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
