"""A spam filter at five thresholds, and its calibration plot."""

from pathlib import Path

import polars as pl

import fourfold as ff

here = Path(__file__).parent
# The published figures flag an email when its score is above the threshold, not at it.
ev = ff.evaluate(pl.read_csv(here / "spam.csv"), label="is_spam", score="pred", inclusive=False)

metrics = ["accuracy", "precision", "sensitivity", "specificity"]
table = ev.sweep([0, 0.25, 0.5, 0.75, 1], metrics=metrics).select("threshold", *metrics).sort("threshold")
with pl.Config(tbl_formatting="ASCII_MARKDOWN", tbl_hide_column_data_types=True, tbl_hide_dataframe_shape=True):
    print(table)
print(f"ROC AUC {ev.metrics('roc_auc')['estimate'].item():.6f}")

# These edges group the scores by their first decimal, rounded.
edges = [0, *(k / 100 for k in range(5, 100, 10)), 1]
ev.plot.calibration(edges).save(here / "calibration.png", scale_factor=2)
print(here / "calibration.png")
