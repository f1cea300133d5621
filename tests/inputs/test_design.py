"""What combines with what."""

import polars as pl
import pytest

import fourfold as ff
from fourfold.inputs import schema
from tests.laws.modes import Design
from tests.laws.tables import TABLES, outcome

ROWS = pl.DataFrame({"y": [0, 1, 0, 1], "p": [0.1, 0.4, 0.35, 0.8]})


@pytest.mark.parametrize(
    ("names", "refused"),
    [
        (
            ("folds", "estimated at random"),
            {"metrics 1", "pr_curve 1", "choose_threshold 1", "sample_size", "sample_size 1"},
        ),
        (
            ("classes", "estimated on a queue"),
            {
                "metrics 1",
                "pr_curve 1",
                "choose_threshold 1",
                "sample_size",
                "confusion_matrix",
                "calibrator",
                "weak_slices",
            },
        ),
    ],
)
def test_only_what_is_listed_is_refused_with_estimated_labels(names, refused):
    evaluation = Design(names).evaluation()
    assert {name for name, table in TABLES.items() if isinstance(outcome(table, evaluation), str)} == refused


@pytest.mark.parametrize(("data", "rows"), [(ROWS, [4]), (ROWS.lazy(), [0, 0])], ids=["a frame", "a scan"])
def test_pandera_sees_a_frames_rows_once_and_a_scans_types(data, rows, monkeypatch):
    seen, validate = [], schema.InputSchema.validate
    monkeypatch.setattr(
        schema.InputSchema, "validate", lambda self, rows: seen.append(len(rows)) or validate(self, rows)
    )
    ev = ff.evaluate(data, label="y", score="p")
    ev.metrics("recall").lazy().collect()
    ev.confusion().lazy().collect()
    assert seen == rows
