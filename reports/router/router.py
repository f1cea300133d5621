"""A model that routes tickets to 20 teams, and is too sure of itself. The data are simulated.

Weeks 1 to 4 have labels. From week 7, a new product brings tickets that the model finds harder.
"""

from pathlib import Path

import numpy as np
import polars as pl
from scipy.special import softmax

import fourfold as ff

TEAMS, WEEKS, EACH_WEEK = 20, 8, 3_000
random, week = np.random.default_rng(0), np.arange(1, WEEKS + 1).repeat(EACH_WEEK)
logits = np.where(week >= 7, 2.8, 4)[:, None] * random.normal(size=(len(week), TEAMS)) + np.linspace(1, -1, TEAMS)
team = (logits + random.gumbel(size=logits.shape)).argmax(axis=1)
tickets = pl.DataFrame(
    {"week": week, "team": pl.Series(team).set(pl.Series(week > 4), None), "p": softmax(1.8 * logits, axis=1)}
)
tickets.write_parquet(Path(__file__).with_name("router.parquet"))

study = ff.evaluate(tickets.filter(pl.col("week") <= 2), label="team", score=ff.classes("p"))
print(
    ff.show(study.metrics(["accuracy", "top_k_accuracy(k=2)", "ici"]).filter(pl.col("class") == "(overall)")),
    end="\n\n",
)
temperature = study.calibrator("temperature")
print(temperature.parameters["temperature"])

mended = tickets.with_columns(p=temperature("p"))
later = ff.evaluate(mended.filter(pl.col("week").is_between(3, 4)), label="team", score=ff.classes("p")).top_label()
print(ff.show(later.calibration(5)), end="\n\n")
print(ff.show(later.choose_threshold(maximize="flag_rate", require="precision >= 0.95", confident=True)), end="\n\n")

print(ff.show(ff.evaluate(mended, score=ff.classes("p"), by="week").top_label().drift()), end="\n\n")
