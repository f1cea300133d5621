"""A fraud model in production, whose labels come late and mostly for flagged payments. The data are simulated.

From week 16, a release of the app stops sending the model's main signal. The model takes the gap for a safe value.
"""

from pathlib import Path

import numpy as np
import polars as pl

import fourfold as ff

WEEKS, EACH_WEEK, BROKEN_FROM, UNLABELLED_FROM = 26, 8_000, 16, 25
random, size = np.random.default_rng(0), WEEKS * EACH_WEEK
week, signal, other = pl.col("week"), pl.col("signal"), pl.col("other")
is_broken = (week >= BROKEN_FROM) & (pl.col("channel") == "app")
# Every flagged payment is reviewed, and one in five of the rest. The newest labels have not come yet.
is_reviewed = ((pl.col("score") >= 0.2) | (pl.col("audit") < 0.2)) & (week < UNLABELLED_FROM)
payments = (
    pl.DataFrame(
        {
            "week": np.arange(size) // EACH_WEEK + 1,
            "channel": random.choice(["app", "web", "phone"], size, p=[0.4, 0.45, 0.15]),
            "region": random.choice(["north", "south", "east", "west"], size),
            **{name: random.normal(size=size) for name in ("signal", "other")},
            **{name: random.random(size) for name in ("luck", "audit")},
        }
    )
    .with_columns(score=ff.sigmoid(-4.3 + 2 * pl.when(is_broken).then(-1).otherwise(signal) + 0.8 * other))
    .with_columns(is_fraud=pl.when(is_reviewed).then(pl.col("luck") < ff.sigmoid(-4.3 + 2 * signal + 0.8 * other)))
    .with_columns(pl.format("2026-W{}", week).alias("week"))
)

ev = ff.evaluate(
    payments,
    label="is_fraud",
    score="score",
    threshold=0.2,
    by="week",
    slices=["channel", "region"],
    missing="estimate",
)
path = Path(__file__).with_name("report.html")
ev.report(path, title="The fraud model in production (simulated)", rules="roc_auc >= 0.85")
print(path)
