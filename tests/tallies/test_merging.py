"""What a stored tally holds, and which tallies may be merged."""

import json
import math

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn import metrics as sk

import fourfold as ff
from tests.cli.command import refusal, run
from tests.support import ROOT, P, Y, auc, close, example

ROLES = {"label": "y", "score": "p"}
SIX = pl.DataFrame({"y": Y, "p": P, "age": [20, 30, 40, 50, 60, 70]})


def test_one_file_is_not_counted_twice(tmp_path):
    ff.tally(SIX, **ROLES).write_parquet(path := tmp_path / "day.parquet")
    (tmp_path / "latest").symlink_to(path)
    for again in (path, str(path), tmp_path / "latest"):
        with pytest.raises(ff.InputError, match="the same file"):
            ff.from_tally([path, again])
    (tmp_path / "latest").unlink()
    assert "the same file" in refusal("metrics", tmp_path, path)
    (folder := tmp_path / "rows").mkdir()
    SIX.write_parquet(folder / "part.parquet")
    assert "the same file" in refusal("metrics", folder, folder / "part.parquet", "--label y --score p")
    SIX.write_csv(rows := tmp_path / "rows.csv")
    assert "the same file" in refusal("metrics", rows, rows, "--label y --score p")


def test_quantile_bands_merge_only_where_their_edges_agree():
    one, other = (ff.tally(rows, **ROLES, slices=ff.bands("age", 2)) for rows in (SIX, SIX.head(4)))
    with pytest.raises(ff.InputError, match=r"different quantiles.*ff\.bands\('age', \[30, 50\]\)"):
        ff.from_tally([one, other])
    assert ff.from_tally([one, one.clone()]).confusion().height == 3
    fixed = [ff.tally(rows, **ROLES, slices=ff.bands("age", [30, 50])) for rows in (SIX, SIX.head(4))]
    assert ff.from_tally(fixed).metrics("prevalence")["rows"].to_list() == [10, 2, 4, 4]


def test_pooled_logits_keep_the_loss_of_a_certain_miss():
    tally = ff.tally({"y": [1, 0], "p": [-38.0, 38.0]}, **ROLES, scale="logit", digits=3)
    assert ff.from_tally(tally).metrics("log_loss")["estimate"].item() == close(38)


def test_equal_rows_may_add_up_past_the_limit_on_one():
    rows = {"y": [1, 1, 0], "p": [0.9, 0.9, 0.2], "n": [6e11, 6e11, 1]}
    assert ff.from_tally(ff.tally(rows, **ROLES, frequency="n")).confusion()["tp"].item() == 12 * 10**11


@pytest.mark.parametrize("threshold", [math.inf, {"Infinity": -math.inf}])
def test_the_settings_are_strict_json(threshold):
    tally = ff.tally(SIX, label="y", score={"Infinity": "p"}, threshold=threshold)
    assert json.loads(tally["settings"][0], parse_constant=pytest.fail)["threshold"] == threshold
    assert ff.from_tally(tally).confusion()["tp"].item() == (0 if threshold == math.inf else 3)


def test_tallies_in_opposite_directions_do_not_merge():
    with pytest.raises(ff.InputError, match="direction"):
        ff.from_tally([ff.tally(SIX, **ROLES), ff.tally(SIX, **ROLES, direction="lower")])


def test_scores_are_stored_as_they_were_given():
    assert ff.tally(SIX, **ROLES, direction="lower")["score_min"].to_list() == sorted(P)


def test_a_stored_version_2_opens():
    rows = example("spam").select(y="is_spam", safe=1 - pl.col("pred"), margin=5 - 10 * pl.col("pred"))
    stored = ff.from_tally(ROOT / "tests/data/tally-v2-pooled.parquet")
    direct = ff.evaluate(rows, label="y", score=["safe", "margin"], scale={"margin": "logit"}, direction="lower")
    assert_frame_equal(stored.confusion(), direct.confusion())
    assert stored.metrics("brier")["estimate"][0] == close(sk.brier_score_loss(rows["y"], 1 - rows["safe"]))
    assert auc(stored) == close([sk.roc_auc_score(rows["y"], -rows["safe"])] * 2, 2e-3)


def test_a_tally_that_is_replaced_keeps_its_mode(tmp_path):
    path = tmp_path / "day.parquet"
    command = "tally - --label y --score p -o", path
    assert run(*command, stdin=SIX.write_csv().encode()).code == 0
    path.chmod(0o600)
    assert run(*command, stdin=SIX.write_csv().encode()).code == 0
    assert path.stat().st_mode & 0o777 == 0o600
