"""The modes of an evaluation, and the designs made of one or two of them."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import polars as pl
from scipy import special

import fourfold as ff


def _rows(size: int = 600) -> pl.DataFrame:
    """Two models over three weeks and two areas. `s` is broken in the north and `t` in the last week. Scores tie."""
    rng = np.random.default_rng(3)
    logit, area = rng.normal(-0.4, 1.8, size), rng.choice(["north", "south"], size)
    scores = {"s": np.where(area == "north", logit / 2 - 1, logit), "t": logit + rng.normal(size=size)}
    scores["t"] -= 2 * (np.arange(size) % 3 == 2)
    return pl.DataFrame(
        {
            "y": (rng.random(size) < special.expit(logit)).astype(int),
            **{name: (special.expit(each) * 50).round().clip(1, 49) / 50 for name, each in scores.items()},
            "other": rng.integers(0, 2, size),
            "week": np.arange(size) % 3,
            "area": area,
            "id": np.arange(size),
            "luck": rng.random(size),
            "w": rng.choice([0.5, 1, 3], size),
            "n": rng.integers(1, 4, size),
            "home": rng.integers(0, 150, size),
        }
    )


ROWS = _rows()
Y, S, LUCK, WEEK = pl.col("y"), pl.col("s"), pl.col("luck"), pl.col("week")
IS_REVIEWED = pl.when(S >= 0.5).then(0.9).otherwise(0.4) > LUCK


@dataclass(frozen=True)
class Mode:
    settings: dict
    prepare: Callable[[pl.DataFrame], pl.DataFrame] = lambda rows: rows
    # From the expression for one model's probability, what stands for it in `score`.
    score: Callable[[pl.Expr], object] | None = None

    @property
    def arguments(self) -> set[str]:
        return {*self.settings, *["score"] * bool(self.score)}


def _repeated(rows: pl.DataFrame) -> pl.DataFrame:
    first = rows.with_columns(repeat=0, fold=pl.col("home") % 3)
    second = rows.with_columns(repeat=1, fold=pl.col("home") // 50, s=pl.when(LUCK < 0.3).then("t").otherwise(S))
    return pl.concat([first, second])


def _without_labels(kept: pl.Expr) -> Callable[[pl.DataFrame], pl.DataFrame]:
    return lambda rows: rows.with_columns(y=pl.when(kept).then(Y))


def _judged(rows: pl.DataFrame) -> pl.DataFrame:
    verdict = pl.when(pl.col("id") % 7 == 0).then(1 - Y).otherwise(Y)
    return _without_labels(LUCK < 0.6)(rows.with_columns(verdict=verdict))


def _abstaining(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.with_columns(s=pl.when(~S.is_between(0.4, 0.46)).then(S), t=pl.when(pl.col("id") % 11 > 0).then("t"))


MODES = {
    "classes": Mode(
        {
            "label": pl.when(Y == 1)
            .then(pl.lit("a"))
            .when(Y == 0)
            .then(pl.col("other").replace_strict({0: "b", 1: "c"}))
        },
        score=lambda p: ff.classes({"a": p, "b": (1 - p) * 0.75, "c": (1 - p) * 0.25}),
    ),
    "multilabel": Mode({"label": {"a": "y", "b": "other"}}, score=lambda p: ff.classes({"a": p, "b": 1 - p})),
    "no labels": Mode({"label": None}),
    "folds": Mode({"fold": ["repeat", "fold"], "row_id": "id"}, _repeated),
    "dropped at random": Mode(
        {"missing": "drop"}, _without_labels((LUCK < 0.8) & ((WEEK < 2) | (pl.col("area") == "south")))
    ),
    "dropped by score": Mode({"missing": "drop"}, _without_labels(IS_REVIEWED)),
    "estimated at random": Mode({"missing": "estimate"}, _without_labels((LUCK < 0.7) & (WEEK < 2))),
    "estimated on a queue": Mode({"missing": "estimate"}, _without_labels(IS_REVIEWED | (WEEK == 0))),
    "a proxy": Mode({"missing": "estimate", "proxy": "verdict"}, _judged),
    "abstentions left out": Mode({"abstain": "exclude"}, _abstaining),
    "abstentions as errors": Mode({"abstain": "wrong"}, _abstaining),
    "prevalence": Mode({"prevalence": 0.1}),
    "weights": Mode({"weight": "w"}),
    "frequency": Mode({"frequency": "n"}),
    "clusters": Mode({"cluster": "home"}),
    "direction": Mode({"direction": "lower"}),
    "long data": Mode({"model": "name", "row_id": "id"}),
    "conventions": Mode({"positive": 0, "threshold": 0.4, "inclusive": False, "level": 0.8, "scale": "raw"}),
}
# Every design has these.
SHARED = {"label": "y", "by": "week", "slices": "area"}


@dataclass(frozen=True)
class Design:
    names: tuple[str, ...]

    def __str__(self) -> str:
        return " + ".join(self.names) or "plain"

    @property
    def _modes(self) -> list[Mode]:
        return [MODES[name] for name in self.names]

    @property
    def rows(self) -> pl.DataFrame:
        rows = ROWS
        for mode in self._modes:
            rows = mode.prepare(rows)
        # These two keep a model as good as it was.
        if ("direction" in self.names) != ("conventions" in self.names):
            rows = rows.with_columns((1 - pl.col("s", "t")).round(2).name.keep())
        if "long data" in self.names:
            rows = rows.unpivot(["s", "t"], index=pl.exclude("s", "t"), variable_name="name", value_name="p")
        return rows

    @property
    def settings(self) -> dict:
        score = next((mode.score for mode in self._modes if mode.score), lambda p: p)
        scores = score(pl.col("p")) if "long data" in self.names else {name: score(pl.col(name)) for name in "st"}
        return (
            SHARED | {"score": scores} | {name: value for mode in self._modes for name, value in mode.settings.items()}
        )

    def evaluation(self, rows: pl.DataFrame | pl.LazyFrame | None = None, **changes: object) -> ff.Evaluation:
        return ff.evaluate(self.rows if rows is None else rows, **self.settings | changes)

    @property
    def is_allowed(self) -> bool:
        """Two values of one argument exclude each other. For the rest, `evaluate` knows."""
        own = [mode.arguments - {"row_id"} for mode in self._modes]
        if any(one & other for one, other in combinations(own, 2)):
            return False
        try:
            self.evaluation()
        except ff.InputError:
            return False
        return True


SINGLES = [Design(()), *(Design((name,)) for name in MODES)]
PAIRS = [design for names in combinations(MODES, 2) if (design := Design(names)).is_allowed]
