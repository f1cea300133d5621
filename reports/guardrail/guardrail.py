"""Eight prompts for a guardrail, judged by an LLM's labels and 500 trusted ones. The data are simulated.

Each prompt answers yes, no or nothing, three times for each item. The last one says nothing where the item is hard.
"""

from pathlib import Path

import numpy as np
import polars as pl

import fourfold as ff

ITEMS, SAMPLES, TRUSTED = 20_000, 3, 500
random = np.random.default_rng(0)
harm = random.normal(-0.6, 1, ITEMS)
is_unsafe, item = harm > 0, np.arange(ITEMS).repeat(SAMPLES)


def answers(noise, silent_within=0.0):
    seen = harm[item] + noise * (random.normal(size=ITEMS)[item] + 0.5 * random.normal(size=len(item)))
    is_silent = (np.abs(seen) < silent_within) | (random.random(len(item)) < 0.01)
    return pl.Series(seen > 0).set(pl.Series(is_silent), None)


prompts = {f"prompt {n}": answers(noise) for n, noise in enumerate([0.25, 0.3, 0.45, 0.6, 0.8, 1, 1.3], start=1)}
prompts["prompt 8"] = answers(0.9, silent_within=1.2)
rows = pl.DataFrame(
    {
        "item": item,
        "sample": np.tile(np.arange(SAMPLES), ITEMS),
        "unsafe": pl.Series(is_unsafe[item]).set(pl.Series(item >= TRUSTED), None),
        "judge": (is_unsafe ^ (random.random(ITEMS) < 0.1))[item],
        **prompts,
    }
)
rows.write_parquet(Path(__file__).with_name("guardrail.parquet"))

ev = ff.evaluate(
    rows,
    label="unsafe",
    score=list(prompts),
    row_id=["item", "sample"],
    cluster="item",
    missing="estimate",
    proxy="judge",
    abstain="wrong",
)
print(ff.show(ev.leaderboard("f1")), end="\n\n")
print(ff.show(ev.metrics(["precision", "recall", "coverage"]).drop("std_error", "no_skill")), end="\n\n")
print(ff.show(ev.sample_size("f1", difference=0.03).head(1)), end="\n\n")
