"""Two income models, compared overall and by sex, race and age."""

from pathlib import Path

import polars as pl

import fourfold as ff

here = Path(__file__).parent
ev = ff.evaluate(
    pl.scan_csv(here / "income.csv"),
    label="income_over_50k",
    score={"Logistic": "p_logistic", "Boosting": "p_hgb"},
    slices=["sex", "race", ff.bands("age", [30, 45, 60])],
)
ev.report(here / "report.html", title="Who earns over $50,000?")
print(here / "report.html")
