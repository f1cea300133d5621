"""What release 0.1 made public stays: names, signatures, columns and flags. Later releases may only add.

`data/released.json` is `surface()` as that release gave it. Exit codes are pinned at the end.
"""

import inspect
import json
import re

import polars as pl
import pytest

import fourfold as ff
from tests.cli.command import SPAM, run
from tests.support import ROOT
from tests.tables.predictions import evaluation

COMMANDS = ("report", "metrics", "sweep", "compare", "threshold", "weak-slices", "check", "tally")
TABLES = (
    *("calibration", "check", "choose_threshold", "compare", "confusion", "decision_curve", "decomposition"),
    *("fairness", "gain_curve", "gaps", "metrics", "pr_curve", "roc_curve", "sweep", "top_k", "weak_slices"),
)
ARGUMENTS = {
    "top_k": {"k": 5},
    "choose_threshold": {"maximize": "f1"},
    "weak_slices": {"columns": "g"},
    "check": {"rules": "recall > 0.5"},
}


def public(owner):
    return [name for name in dir(owner) if not name.startswith("_")]


def parameters(function):
    described = inspect.signature(function).parameters.values()
    return [
        [each.name, each.kind.name, "required" if each.default is each.empty else repr(each.default)]
        for each in described
    ]


def signatures():
    exported = {name: getattr(ff, name) for name in ff.__all__}
    owners = {"Evaluation": evaluation(), "plot": evaluation().plot, "Metric": ff.recall, "Report": ff.Report("", "")}
    members = {f"{kind}.{name}": getattr(owner, name) for kind, owner in owners.items() for name in public(owner)}
    made_by_users = (ff.Counts, ff.Prediction, ff.Report)
    return {
        name: parameters(value)
        if inspect.isroutine(value) or isinstance(value, ff.Metric) or value in made_by_users
        else []
        for name, value in (exported | members).items()
    }


def columns():
    found = {}
    for weight in (None, "w"):
        ev = evaluation(score=["s", "t"], by="fold", slices="g", weight=weight)
        for name in TABLES:
            found[f"{name}, weight={weight}"] = getattr(ev, name)(**ARGUMENTS.get(name, {})).schema
    found["tally"] = ff.tally(pl.DataFrame({"y": [1], "s": [0.5], "g": ["a"]}), label="y", score="s", by="g").schema
    return {name: [f"{column}: {dtype}" for column, dtype in schema.items()] for name, schema in found.items()}


def flags():
    return {name: sorted(set(re.findall(r"(?<![\w-])--?[a-z][a-z-]*", run(name, "--help").out))) for name in COMMANDS}


def surface():
    return {"signatures": signatures(), "columns": columns(), "flags": flags()}


@pytest.fixture(scope="module")
def released():
    return json.loads((ROOT / "tests/data/released.json").read_text("utf-8"))


def test_a_released_call_still_binds_alike(released):
    current = signatures()
    for name, old in released["signatures"].items():
        new = {
            parameter: (position, kind, default) for position, (parameter, kind, default) in enumerate(current[name])
        }
        for position, (parameter, kind, default) in enumerate(old):
            place, new_kind, new_default = new.pop(parameter)
            assert new_kind == kind, (name, parameter)
            assert place == position or kind in ("KEYWORD_ONLY", "VAR_KEYWORD"), (name, parameter)
            assert default in (new_default, "required"), (name, parameter)
        assert "required" not in [default for _, _, default in new.values()], name


def test_a_released_table_keeps_its_columns(released):
    current = columns()
    assert {name: current[name] for name in released["columns"]} == released["columns"]


def test_a_released_flag_is_still_there(released):
    for command, current in flags().items():
        assert set(released["flags"][command]) <= set(current), command


@pytest.mark.parametrize(
    ("rule", "code"), [("recall >= 0.5", 0), ("recall >= 0.7", 1), ("recal >= 0.5", 2), ("recall >= 0.57", 3)]
)
def test_exit_codes(rule, code):
    assert run("check", *SPAM, f"--confident --require '{rule}'").code == code
