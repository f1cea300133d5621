"""The pandera schema for users' own pipelines."""

import pandera.polars as pa
import polars as pl
import pytest
from pandera.config import config_context
from pandera.errors import SchemaError
from polars.testing import assert_frame_equal

import fourfold as ff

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
