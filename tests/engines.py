"""What must hold in every engine. A subclass says how its engine opens a Parquet file."""

import datetime as dt

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import fourfold as ff
from tests.cases import REFUSED, VALUES
from tests.support import close, example

INCOME = {
    "label": "income_over_50k",
    "score": ["p_logistic", "p_hgb"],
    "by": "sex",
    "slices": ["occupation"],
    "weight": "fnlwgt",
}


class EngineLaws:
    @pytest.fixture
    def stored(self, tmp_path, scan):
        def store(columns):
            pl.DataFrame(columns).write_parquet(tmp_path / "rows.parquet")
            return scan(str(tmp_path / "rows.parquet"))

        return store

    def test_an_exact_tally_equals_the_rows(self, stored):
        rows = example("income")
        from_tally = ff.from_tally(ff.tally(stored(rows), **INCOME))
        assert_frame_equal(from_tally.metrics(), ff.evaluate(rows, **INCOME).metrics(), rel_tol=1e-7)

    @pytest.mark.parametrize("scale", ["probability", "logit", "raw"])
    def test_pooled_cells_are_those_of_polars(self, stored, scale):
        rows = example("income")
        if scale != "probability":
            rows = rows.with_columns((pl.col("p_logistic", "p_hgb") * 20 - 10).round(2))
        settings = INCOME | {"digits": 3, "scale": scale}
        assert_frame_equal(ff.tally(stored(rows), **settings), ff.tally(rows, **settings), rel_tol=1e-9)

    @pytest.mark.parametrize("case", VALUES)
    def test_awkward_values(self, stored, case):
        columns, settings, expected = VALUES[case]
        table = stored(columns)
        for digits in (None,) if case == "close is not tied" else (None, 3):
            ev = ff.from_tally(ff.tally(table, label="y", score="s", digits=digits, **settings))
            for metric, value in expected:
                assert ev.metrics(metric)["estimate"].item() == (None if value is None else close(value, 1e-6))

    @pytest.mark.parametrize("case", REFUSED)
    def test_refusals(self, stored, case):
        columns, settings, message = REFUSED[case]
        table = stored(columns)
        for digits in (None, 3):
            with pytest.raises(ff.InputError, match=message):
                ff.tally(table, label="y", score="s", digits=digits, **settings)

    def test_odd_names_and_keys(self, stored):
        columns = {
            "the `y`": [1, 0, 1, 0],
            "p.1": [0.9, 0.2, 0.3, 0.6],
            'Score "x"': [0.0, -0.0, float("nan"), None],
            "Cell": [dt.date(2024, 1, 1), None, dt.date(2024, 1, 1), None],
            "ROWS": [2, 1, 0, 3],
        }
        settings = {"label": "the `y`", "score": "p.1", "by": "Cell", "slices": 'Score "x"', "frequency": "ROWS"}
        from_tally = ff.from_tally(ff.tally(stored(columns), **settings, digits=2))
        assert_frame_equal(from_tally.confusion(), ff.evaluate(columns, **settings).confusion())

    def test_a_frequency_must_be_whole(self, stored):
        with pytest.raises(ff.InputError, match=r"whole number, but holds 1\.5"):
            ff.tally(
                stored({"y": [1, 1, 1], "s": [0.5] * 3, "n": [1.0, 1.5, 2.0]}), label="y", score="s", frequency="n"
            )

    def test_long_data_with_a_threshold_for_each_model(self, stored):
        columns = {"y": [1, 0, 1, 0], "s": [0.31, 0.32, 0.31, 0.32], "m": ["b", "b", "a", "a"]}
        tally = ff.tally(stored(columns), label="y", score="s", model="m", threshold={"a": 0.315, "b": 0.1}, digits=1)
        assert ff.from_tally(tally).confusion().rows() == [("a", 0.315, 0, 1, 1, 0), ("b", 0.1, 1, 1, 0, 0)]
