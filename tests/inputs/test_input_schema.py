"""The pandera schema for users' own pipelines."""

import math
import pickle
from copy import deepcopy
from itertools import combinations_with_replacement

import pandera.polars as pa
import polars as pl
import pytest
from pandera.config import config_context
from pandera.errors import SchemaError, SchemaErrors
from polars.testing import assert_frame_equal

import fourfold as ff
from fourfold.inputs.rules import role_of
from fourfold.inputs.schema import validate

GOOD = pl.DataFrame({"y": [1, 0, 0], "p": [0.9, 0.2, 0.4], "w": [1.0, 0.0, 2.5], "n": [1, 2, 3], "other": list("abc")})
SCHEMA = ff.input_schema(label="y", score="p", weight="w", frequency="n")


@pytest.mark.parametrize("frame", [GOOD, GOOD.lazy()], ids=["eager", "lazy"])
def test_good_rows_come_back_unchanged(frame):
    assert_frame_equal(SCHEMA.validate(frame), frame)
    assert_frame_equal(frame.pipe(SCHEMA), frame)


@pytest.mark.parametrize("enabled", [True, False])
@pytest.mark.parametrize(
    ("column", "values", "message"),
    [
        ("y", [1, 0, 2], "holds 0 and 2"),
        ("y", [1, 2, 2], "positive="),
        ("y", ["a", "b", "b"], "positive="),
        ("p", [0.1, 1.5, 0.2], "holds 1.5"),
        ("p", [0.1, float("nan"), None], "in 2 rows"),
        ("w", [1.0, -1.0, 1.0], "not be negative"),
        ("n", [1.0, 1.5, 2.0], "whole number"),
    ],
)
def test_values_of_a_lazy_frame_are_checked_whatever_pandera_is_set_to(column, values, message, enabled):
    with config_context(validation_enabled=enabled), pytest.raises(SchemaError, match=message) as caught:
        SCHEMA.validate(GOOD.with_columns(pl.Series(column, values)).lazy())
    assert isinstance(caught.value, ff.InputError)


def test_options_loosen_the_schema_as_they_loosen_evaluate():
    rows = pl.DataFrame({"^y$": ["ill", None, "well"], "*": [-3.0, 8.0, None]})
    schema = ff.input_schema(label="^y$", score="*", positive="ill", scale="raw", missing="drop")
    assert_frame_equal(schema.validate(rows), rows)


def test_the_schema_can_be_extended():
    schema = SCHEMA.add_columns({"other": pa.Column(str, pa.Check.isin(["a", "b"]))})
    assert schema.validate(GOOD.head(2)).height == 2
    with pytest.raises(SchemaError, match="other"):
        schema.validate(GOOD.lazy())
    with pytest.raises(ff.InputError, match="probability"):
        schema.validate(GOOD.head(2).with_columns(p=2.0))


def test_misuse_is_refused():
    with pytest.raises(ff.InputError, match="'p', which the table lacks"):
        SCHEMA.validate(GOOD.drop("p"))
    with pytest.raises(ff.InputError, match="Polars frames"):
        SCHEMA.validate(GOOD.to_pandas())
    for score in (pl.col("p"), [], None):
        with pytest.raises(ff.InputError, match="takes a name"):
            ff.input_schema(label="y", score=score)


BAD = pl.DataFrame({"y": [1, 0, 2, 0, 1], "p": [0.5, 0.2, 0.4, 1.5, None], "w": 1.0, "n": [1, 1, 1, 1, -1]})


@pytest.mark.parametrize("frame", [BAD, BAD.lazy()], ids=["eager", "lazy"])
def test_lazy_validation_names_every_row_at_fault(frame):
    with pytest.raises(SchemaErrors) as caught:
        SCHEMA.validate(frame, lazy=True)
    cases = set(caught.value.failure_cases.select("column", "index", "failure_case").rows())
    assert cases == {("y", 2, "2"), ("p", 3, "1.5"), ("p", 4, None), ("n", 4, "-1")}
    assert isinstance(caught.value, ff.InputError)
    assert isinstance(caught.value, SchemaError)


def test_the_rarer_of_two_negative_classes_is_at_fault():
    rows = pl.DataFrame({"y": ["ill", "well", "wel", "well"], "p": 0.5})
    with pytest.raises(SchemaErrors) as caught:
        ff.input_schema(label="y", score="p", positive="ill").validate(rows, lazy=True)
    assert caught.value.failure_cases["index"].to_list() == [2]


def test_panderas_own_options_work():
    assert_frame_equal(SCHEMA.validate(BAD, head=2), BAD)
    with pytest.raises(ff.InputError, match="holds 0 and 2"):
        SCHEMA.validate(BAD, head=3)
    assert_frame_equal(SCHEMA.update_column("w", required=False).validate(GOOD.drop("w")), GOOD.drop("w"))
    coercing = SCHEMA.update_column("p", dtype=pl.Float64, coerce=True)
    assert_frame_equal(coercing.validate(GOOD.cast({"p": pl.String})), GOOD)
    with pytest.raises(ff.InputError, match="holds 3"):
        coercing.validate(GOOD.with_columns(p=pl.lit("3")))
    dropping = deepcopy(SCHEMA)
    dropping.drop_invalid_rows = True
    assert_frame_equal(dropping.validate(BAD, lazy=True), BAD.head(2))
    with pytest.raises(ff.InputError, match="must be numeric"):
        dropping.validate(GOOD.cast({"p": pl.String}), lazy=True)


def test_coercing_the_whole_schema_reads_text_as_numbers_and_keeps_other_types():
    coercing = deepcopy(SCHEMA)
    coercing.coerce = True
    assert_frame_equal(coercing.validate(GOOD.cast({"p": pl.String})), GOOD)


def test_errors_follow_a_renamed_column_and_leave_an_added_one_to_pandera():
    with pytest.raises(ff.InputError, match=r"Score 'chance' .* holds -5 "):
        SCHEMA.rename_columns({"p": "chance"}).validate(GOOD.with_columns(chance=pl.Series([-5.0, -0.1, 0.2])))
    with pytest.raises(SchemaError, match="column 'mine' not in dataframe"):
        SCHEMA.add_columns({"mine": pa.Column()}).validate(GOOD)


@pytest.mark.parametrize(
    "saved_and_loaded",
    [
        lambda schema: pa.DataFrameSchema.from_json(schema.to_json()),
        lambda schema: pa.DataFrameSchema.from_yaml(schema.to_yaml()),
        lambda schema: pickle.loads(pickle.dumps(schema)),
    ],
    ids=["json", "yaml", "pickle"],
)
def test_a_saved_schema_keeps_its_rules(saved_and_loaded):
    loaded = saved_and_loaded(SCHEMA)
    assert_frame_equal(loaded.validate(GOOD), GOOD)
    with pytest.raises(SchemaErrors) as caught:
        loaded.validate(BAD, lazy=True)
    assert set(caught.value.failure_cases.select("column", "index").rows()) == {("y", 2), ("p", 3), ("p", 4), ("n", 4)}


def test_the_schema_judges_every_column_once_and_on_all_rows(monkeypatch):
    judged, original = [], pa.DataFrameSchema.validate

    def watched(schema, rows):
        judged.append((list(schema.columns), rows.height))
        return original(schema, rows)

    monkeypatch.setattr(pa.DataFrameSchema, "validate", watched)
    rows = pl.concat([GOOD] * 4).with_columns(w=pl.when(pl.col("n") > 1).then("w").otherwise(math.nan))
    ev = ff.evaluate(rows, label="y", score="p", weight="w", missing="drop")
    ev.metrics(), ev.confusion()
    assert judged == [(["label", "score 0", "weight"], 12)]


@pytest.mark.parametrize(
    ("argument", "positive", "scale"),
    [("label", each, "raw") for each in (None, 2, "b")]
    + [(each, None, scale) for each in ("score", "threshold") for scale in ("raw", "probability")]
    + [(each, None, "raw") for each in ("weight", "frequency", "cluster")],
)
@pytest.mark.parametrize("drop", [False, True])
def test_a_glance_clears_nothing_that_the_schema_refuses(argument, positive, scale, drop):
    whole = [None, -2, -1, 0, 1, 2, 2**60]
    kinds = {pl.Int64(): whole, pl.Float64(): [*whole, 0.5, 1 + 1e-7, 1e200, math.nan, math.inf, -math.inf]}
    for dtype, values in ({pl.String(): [None, *"abc"]} if positive == "b" else kinds).items():
        role = role_of(argument, "x", dtype, drop, positive, scale)
        every = [pl.Series("x", each, dtype) for each in combinations_with_replacement(values, 3)]
        cleared = [each for each in every if role.is_plainly_sound(each)]
        assert 0 < len(cleared) < len(every)
        # Only for a label does it matter which values come together.
        for column in cleared if argument == "label" else [pl.concat(cleared)]:
            validate(column.to_frame(), {"x": role}, positive)


@pytest.mark.parametrize("bad", [-1.0, 2.0])
@pytest.mark.parametrize("descending", [False, True])
def test_a_missing_score_hides_none_that_is_out_of_range(bad, descending):
    """Polars takes the ends of a sorted column from its first and last rows, where NaN and null lie."""
    rows = pl.DataFrame({"y": [0, 1, 0, 1, 0], "p": [0.2, float("nan"), None, bad, 0.7]})
    with pytest.raises(ff.InputError, match="must be a probability"):
        ff.evaluate(rows.sort("p", descending=descending), label="y", score="p", missing="drop").metrics()
