"""A scorecard, whose lower points are riskier, against a challenger's probability. The data are simulated."""

from pathlib import Path

import numpy as np
import polars as pl
from scipy.special import expit

import fourfold as ff

here, random, size = Path(__file__).parent, np.random.default_rng(0), 30_000
history, spending = random.normal(size=(2, size))
loans = pl.DataFrame(
    {
        "default": random.random(size) < expit(-3.2 + 1.1 * history + 0.6 * spending),
        "points": np.round(620 - 40 * history).astype(int),
        "challenger": expit(-2.6 + 1.4 * history + 0.8 * spending),
    }
)
loans.write_parquet(here / "credit.parquet")

ev = ff.evaluate(
    loans,
    label="default",
    score=["points", "challenger"],
    scale={"points": "raw"},
    direction={"points": "lower"},
    threshold={"points": 580, "challenger": 0.27},
)
print(ff.show(ev.gains_table().filter(model="points")), end="\n\n")
print(ff.show(ev.metrics(["gini", "ks"], interval="bootstrap", resamples=200)), end="\n\n")

# The swap sets: the loans that one model declines and the other approves.
declined = {"scorecard declines": pl.col("points") <= 580, "challenger declines": pl.col("challenger") >= 0.27}
swaps = ff.evaluate(loans.with_columns(**declined), label="default", score="challenger", by=list(declined))
print(ff.show(swaps.metrics("prevalence")), end="\n\n")

(here / "calibrator.json").write_text(ev.calibrator(model="challenger").to_json())
