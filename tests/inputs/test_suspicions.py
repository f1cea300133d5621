"""A task that looks misread draws a warning with its fix, in Python, from the command and in the report."""

import re
import warnings

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import fourfold as ff
from tests.cli.command import rows, run
from tests.report.pages import claims
from tests.support import Y, auc, binormal, close

SOUND = binormal(np.random.default_rng(0), 300).with_row_index("id")
CONFIDENCE = pl.DataFrame({"y": Y, "predicted": [1, 0, 0, 1, 1, 0], "s": [0.9, 0.8, 0.6, 0.6, 0.7, 0.9]})
BACKWARDS = SOUND.with_columns(s=1 - pl.col("s"))
MISREAD = {
    "ranks clearly backwards": (BACKWARDS, {}),
    "is under 0.5": (CONFIDENCE, {}),
    "equals the label": (SOUND.with_columns(s=pl.col("y").cast(pl.Int8)), {}),
    "An id recurs in 10 of the rows": (pl.concat([SOUND, SOUND.head(10)]), {"row_id": "id"}),
}


def warned(data, table=auc, **settings):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        table(ff.evaluate(data, **{"label": "y", "score": "s", **settings}))
    return [str(each.message) for each in caught]


@pytest.mark.parametrize("claim", MISREAD)
def test_all_three_readers_are_told(claim, tmp_path):
    data, settings = MISREAD[claim]
    ev = ff.evaluate(data, label="y", score="s", **settings)
    with pytest.warns(UserWarning, match=claim) as caught:
        report, _ = ev.report(), ev.metrics()
    assert [each.filename for each in caught] == [__file__]
    assert claim in claims(report)[0]
    flags = "--label y --score s" + " --row-id id" * bool(settings)
    for command in ("check - --require 'recall >= 0'", f"report - -o {tmp_path / 'report.html'}"):
        outcome = run(command, flags, stdin=data.write_csv().encode())
        assert (outcome.code, outcome.err.count("Warning:")) == (0, 1)
        assert claim in outcome.err


@pytest.mark.parametrize("claim", list(MISREAD)[:3])
def test_lazy_tables_and_tallies_warn_too(claim):
    data, _ = MISREAD[claim]
    assert claim in warned(data.lazy(), lambda ev: ev.calibration().collect())[0]
    with pytest.warns(UserWarning, match=claim):
        auc(ff.from_tally(ff.tally(data, label="y", score="s")))


@pytest.mark.parametrize("classes", [(0, 1), (1, 2), ("ham", "spam")], ids=str)
def test_the_fix_for_a_confidence(classes):
    data = CONFIDENCE.with_columns(pl.col("y", "predicted").replace_strict([0, 1], classes))
    settings = {} if classes == (0, 1) else {"positive": classes[1]}
    arrays = {"label": data["y"].to_list(), "score": data["s"].to_list()}
    for table, roles in ((data, {"label": "y", "score": "s"}), (None, arrays)):
        (message,) = warned(table, **roles, **settings)
        score = eval(re.search(r"score=(.*)\.$", message)[1], globals() | roles | {"predicted": data["predicted"]})
        assert auc(ff.evaluate(table, **roles | {"score": score}, **settings)) == close(8 / 9)
    command = "metrics - --label y --score s --metric roc_auc" + f" --positive {classes[1]}" * bool(settings)
    fix = re.search(r'--define "[^"]*"', run(command, stdin=data.write_csv().encode()).err)[0]
    assert rows(command, fix, stdin=data.write_csv().encode())[0]["estimate"] == close(8 / 9)


def test_the_fixes_for_a_backwards_model():
    expected = auc(ff.evaluate(SOUND, label="y", score="s"))
    assert re.search('direction="lower".*positive=', warned(BACKWARDS)[0])
    for fix in ({"direction": "lower"}, {"positive": False}):
        assert auc(ff.evaluate(BACKWARDS, label="y", score="s", **fix)) == close(expected)
    content, command = BACKWARDS.write_csv().encode(), "metrics - --label y --score s --metric roc_auc"
    fix = re.search(r"--direction \w+", run(command, stdin=content).err)[0]
    assert rows(command, fix, stdin=content)[0]["estimate"] == close(expected)
    assert "leave out `direction`" in warned(SOUND, direction="lower")[0]
    assert "score=~pl.col('s')" in warned(SOUND, lambda ev: ev.confusion(), score=pl.col("s") < 0.3)[0]


def test_an_id_changes_no_number_and_may_recur_across_groups_and_in_clusters():
    twice = pl.concat([SOUND.with_columns(fold=0), SOUND.with_columns(fold=1, y=pl.when(pl.col("id") > 9).then("y"))])
    settings = {"label": "y", "score": "s", "missing": "drop", "cluster": "id"}
    assert_frame_equal(ff.evaluate(twice, **settings, row_id="id").metrics(), ff.evaluate(twice, **settings).metrics())
    assert warned(twice, row_id="id", by="fold", missing="drop") == []


def test_a_large_table_is_judged_on_all_its_rows():
    data = binormal(np.random.default_rng(1), 200_000, prevalence=0.0003, separation=2)
    assert warned(data) == []
    assert "backwards" in warned(data, score=-pl.col("s"), scale="raw")[0]


DESIGNS = {
    "no skill": lambda rng: binormal(rng, 60).with_columns(pl.col("s").shuffle(seed=0)),
    "small": lambda rng: binormal(rng, 20),
    "rare": lambda rng: binormal(rng, 300, prevalence=0.01),
    "nearly all positive": lambda rng: binormal(rng, 200, prevalence=0.93, separation=0.5),
    "only flagged rows": lambda rng: binormal(rng, 600, separation=2).filter(pl.col("s") >= 0.5),
    "separated": lambda rng: binormal(rng, 50, separation=6),
    "constant": lambda rng: binormal(rng, 50).with_columns(s=0.5),
    "predicted classes": lambda rng: binormal(rng, 100).with_columns(pl.col("s").round()),
}


@pytest.mark.parametrize("design", DESIGNS.values(), ids=DESIGNS)
def test_sound_data_draws_none(design):
    rng = np.random.default_rng(2)
    for _ in range(20):
        data = design(rng)
        assert warned(data, lambda ev: ev.confusion()) == []
        assert warned(data.lazy(), lambda ev: ev.confusion().collect()) == []
