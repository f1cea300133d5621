"""Charts and commands show the values of the tables."""

import inspect
import json
import math
import warnings

import polars as pl
import pytest

import fourfold as ff
from fourfold.charts.accessor import Plots
from fourfold.cli.commands import app
from tests.cli.command import run
from tests.laws.forms import difference_between
from tests.laws.modes import SINGLES
from tests.laws.tables import TABLES, arguments_of, outcome

CHARTS = [name for name, _ in inspect.getmembers(Plots, inspect.isfunction) if not name.startswith("_")]
# The table whose values a chart draws, where it is not named after it. A histogram has none.
DRAWN_FROM = {"det": "roc_curve", "segments": "metrics", "trend": "metrics", "forest": "metrics", "thresholds": "sweep"}
DRAWN_FROM |= {"scores": None} | {name: f"{name}_curve" for name in ("roc", "pr", "gain", "decision")}
COMMANDS = sorted(name for name in app if not name.startswith("-") and name not in ("report", "tally", "calibrator"))
PRINTS = {"confusion": "confusion_matrix", "threshold": "choose_threshold", "gains": "gains_table"}
FLAGS = {"metrics": "metric", "rules": "require", "slices": "slice"}


def _values(table, column):
    return set(table[column].drop_nulls().cast(pl.Float64).round(8))


@pytest.mark.parametrize("design", SINGLES, ids=str)
def test_every_value_that_a_chart_draws_is_in_its_table(design):
    evaluation, compared = design.evaluation(), set()
    for name in CHARTS:
        method, own = (
            getattr(evaluation.plot, name),
            {"metrics": ["recall", "precision"]} if name == "thresholds" else {},
        )
        chart = outcome(lambda _, method=method, own=own: method(**arguments_of(method, own)), evaluation)
        source = DRAWN_FROM.get(name, "confusion_matrix" if name == "confusion" else name)
        if source is None or isinstance(chart, str) or isinstance(table := outcome(TABLES[source], evaluation), str):
            continue
        drawn = chart.data
        if name == "forest":
            table = pl.concat([table, outcome(TABLES["pool"], evaluation)], how="diagonal")
        if name == "thresholds":
            table = table.unpivot(["recall", "precision"])
        for column in {"estimate", "value", "fpr", "tpr", "recall", "precision", "observed", "count", "net_benefit"}:
            if column in drawn.columns and column in table.columns:
                assert _values(drawn, column) - {0, 1} <= _values(table, column), (name, column)
                compared.add(name)
    assert design.names or compared == set(CHARTS) - {"scores"}


def _flags(settings):
    for name, value in settings.items():
        flag = "--" + FLAGS.get(name, name).replace("_", "-")
        if isinstance(value, bool):
            yield flag if value else flag.replace("--", "--no-")
        elif name in ("fold", "k"):
            yield f"{flag} {','.join(map(str, value))}"
        elif value is not None:
            yield from (f'{flag} "{each}"' for each in (value if isinstance(value, list) else [value]))


def _as_file(design, path):
    """The flags for a file that has each class's score in a column. The command names such a model "classes"."""
    rows, settings = design.rows, design.settings
    if isinstance(settings["label"], pl.Expr):
        scores = {"a": pl.col("s"), "b": (1 - pl.col("s")) * 0.75, "c": (1 - pl.col("s")) * 0.25}
        rows, settings = rows.with_columns(y=settings["label"], **scores), settings | {"label": "y"}
        given, flags = settings | {"score": ff.classes(list(scores))}, settings | {"score": None, "classes": "a,b,c"}
    elif isinstance(settings["label"], dict):
        rows, given = rows.with_columns(a="s", b=1 - pl.col("s")), settings | {"score": ff.classes(["a", "b"])}
        flags = settings | {"label": "a=y,b=other", "score": None, "classes": "a,b"}
    else:
        given = flags = settings | {"score": "p" if "model" in settings else ["s", "t"]}
    rows.write_parquet(path)
    return ff.evaluate(rows, **given), list(_flags(flags))


@pytest.mark.parametrize("design", SINGLES, ids=str)
def test_every_command_prints_its_table(design, tmp_path):
    evaluation, flags = _as_file(design, tmp_path / "rows.parquet")
    for command in COMMANDS:
        if "--threshold" in " ".join(flags) and command in ("sweep", "threshold"):
            # These try thresholds of their own, and the command refuses a flag that would have no effect.
            continue
        method = getattr(evaluation, PRINTS.get(command, command.replace("-", "_")))
        arguments = arguments_of(method, {"metrics": ["recall", "precision"]} if command == "sweep" else {})
        table = outcome(lambda _, method=method, arguments=arguments: method(**arguments), evaluation)
        own = {"column" if name == "columns" else name: value for name, value in arguments.items()}
        own = {name: value for name, value in own.items() if (command, name) != ("weak-slices", "column")}
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            printed = run(command, tmp_path / "rows.parquet", *flags, *_flags(own), "--format json")
        assert (printed.code == 2) == isinstance(table, str), (command, printed.err, table)
        if not isinstance(table, str) and table.height:
            rows = [{name: _number(each) for name, each in row.items()} for row in json.loads(printed.out)]
            shown = pl.DataFrame(rows, schema=table.schema, strict=False).drop("note", "model", strict=False)
            assert difference_between(shown, table.select(shown.columns), 1e-9) is None, command


def _number(value):
    return {"Infinity": math.inf, "-Infinity": -math.inf}.get(value, value)
