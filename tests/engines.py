"""What must hold in every engine. A subclass says how its engine opens a Parquet file."""

import datetime as dt

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import fourfold as ff
from tests.cases import REFUSED, VALUES
from tests.support import P, Y, auc, close, example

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

    @pytest.mark.parametrize("digits", [None, 3])
    def test_a_direction_and_a_scale_for_each_model(self, stored, digits):
        rows = example("income").with_columns(
            safe=1 - pl.col("p_hgb"), margin=5 - 10 * pl.col("p_hgb"), rule=pl.col("age") > 40
        )
        settings = INCOME | {"score": ["safe", "margin", "rule"], "scale": {"margin": "logit"}, "direction": "lower"}
        metrics = ["recall", "precision", "log_loss", *["roc_auc"] * (digits is None)]
        found = ff.from_tally(ff.tally(stored(rows), **settings, digits=digits)).metrics(metrics, interval=None)
        assert_frame_equal(found, ff.evaluate(rows, **settings).metrics(metrics, interval=None), rel_tol=1e-7)

    @pytest.mark.parametrize("vector", [lambda p: [p], lambda p: [1 - p, p]], ids=["one", "pair"])
    def test_vectors(self, stored, vector):
        table = stored({"y": Y, "s": [vector(p) for p in P], "unused": [{"a": [1]}] * 6})
        assert auc(ff.from_tally(ff.tally(table, label="y", score="s"))) == close(8 / 9)

    def test_other_vectors_are_refused(self, stored):
        with pytest.raises(ff.InputError, match=r"holds \[0.2, 0.3, 0.5\], which is neither"):
            ff.tally(stored({"y": [1, 0], "s": [[0.5, 0.5], [0.2, 0.3, 0.5]]}), label="y", score="s")

    def test_an_infinite_frequency_is_refused(self, stored):
        with pytest.raises(ff.InputError, match="Frequency 'n' must be finite"):
            ff.tally(stored({"y": Y, "s": P, "n": [1.0] * 5 + [float("inf")]}), label="y", score="s", frequency="n")

    def test_long_data_holds_each_model_to_its_own_scale(self, stored):
        rows = {"y": Y * 2, "s": P + [10 * p - 5 for p in P], "m": ["a"] * 6 + ["b"] * 6}
        settings = {"label": "y", "score": "s", "model": "m"}
        tally = ff.tally(stored(rows), **settings, scale={"b": "logit"}, digits=3)
        assert ff.from_tally(tally).confusion()["threshold", "tp", "fp"].rows() == [(0.5, 2, 1), (0, 2, 1)]
        with pytest.raises(ff.InputError, match="must be a probability"):
            ff.tally(stored(rows), **settings, scale={"a": "logit"})
