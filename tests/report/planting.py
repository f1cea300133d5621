"""Predictions with one large fault of a known kind in a known place, in each mode that the report serves."""

import warnings
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.special import expit, softmax

import fourfold as ff
from tests.report.pages import first_screen

CLASSES = ["ant", "bee", "cat", "dog", "eel", "fox"]
# For each kind of fault: the words of which a finding must have one, and what no tick may be about.
KINDS = {
    "ranking lost": (("guessing", "telling", "recognis", "misses"), "ranking"),
    "too high": (("too high",), "calibration"),
    "too low": (("too low", "misses"), "calibration"),
    "too extreme": (("too extreme", "too sure"), "calibration"),
    "a dead class": (("class cat",), "decisions"),
    "a confused pair": (("class cat", "class dog"), "decisions"),
    # Nothing shows this but the scores, since the labels of those weeks have not come.
    "a shifted score": (("more often", "drifted"), "decisions"),
}
PLACES = {
    "everywhere": "",
    "one segment": "region is west",
    "one centre": "hospital is H03",
    "one class": "class cat",
    "from week 9": "week 9",
}
MODES = ("rows", "tallies", "late labels", "folds", "weights", "several models")


@dataclass(frozen=True)
class Planted:
    # None for a sound model, whose `place` only says which columns are evaluated.
    kind: str | None
    place: str
    mode: str = "rows"
    rows: int = 9_600

    def __str__(self):
        return f"{self.kind or 'sound'}, {self.place}, {self.mode}"

    @property
    def has_classes(self):
        return self.place == "one class" or self.kind in ("a dead class", "a confused pair")

    @property
    def is_possible(self):
        if self.kind == "a shifted score":
            return self.place == "from week 9"
        return self.place != "one class" or self.kind in (None, "ranking lost", "too high", "too low")

    def draw(self, rng):
        size, place = self.rows, np.arange(self.rows)
        keys = {
            "region": rng.choice(["north", "south", "east", "west"], size),
            "hospital": np.char.add("H0", rng.integers(1, 9, size).astype(str)),
            "week": place * 12 // size + 1,
            "fold": place % 5,
            "w": rng.lognormal(0, 0.6, size),
        }
        where = {
            "one segment": keys["region"] == "west",
            "one centre": keys["hospital"] == "H03",
            "from week 9": keys["week"] >= 9,
        }
        is_wrong = where.get(self.place, place >= 0) & (self.kind is not None)
        y, sound, wrong = (self._classes if self.has_classes else self._binary)(rng, keys["region"] == "north")
        lacks_label = (rng.random(size) < 0.3) | (keys["week"] == 12) if self.mode == "late labels" else place < 0
        lacks_label |= (keys["week"] >= 9) & (self.kind == "a shifted score")
        score = np.where(is_wrong[:, None] if self.has_classes else is_wrong, wrong, sound)
        return pl.DataFrame({"y": pl.Series(y).set(pl.Series(lacks_label), None), "p": score, "sound": sound, **keys})

    def _binary(self, rng, is_riskier):
        """The risk is skewed, and one region has more positives."""
        logit = 0.7 * (rng.gamma(6, size=self.rows) - 6) - 1.3 + 0.5 * is_riskier
        changed = {
            "ranking lost": rng.permutation(logit),
            "too high": logit + 1.6,
            "too low": logit - 1.6,
            "too extreme": 3 * logit,
        }
        return rng.random(self.rows) < expit(logit), expit(logit), expit(changed.get(self.kind, logit + 0.6))

    def _classes(self, rng, _):
        logits = 3 * rng.normal(size=(self.rows, len(CLASSES)))
        y, wrong = np.array(CLASSES)[(logits + rng.gumbel(size=logits.shape)).argmax(axis=1)], logits.copy()
        if self.kind == "a confused pair":
            is_swapped = rng.random(self.rows) < 0.5
            wrong[is_swapped, 2:4] = logits[is_swapped, 3:1:-1]
        elif self.kind == "ranking lost":
            wrong[:, 2] = rng.permutation(logits[:, 2])
        else:
            wrong[:, 2] += {"too high": 2.5, "too low": -2.5}.get(self.kind, -30)
        return y, softmax(logits, axis=1), softmax(wrong, axis=1)

    def evaluation(self, rng):
        rows = self.draw(rng)
        names = ["sound", "p"] if self.mode == "several models" else ["p"]
        by_class = {
            name: ff.classes({each: pl.col(name).arr.get(n) for n, each in enumerate(CLASSES)}) for name in names
        }
        roles = {
            "label": "y",
            "score": by_class if self.has_classes else names,
            "missing": "estimate" if rows["y"].has_nulls() else "raise",
        }
        roles |= {
            "one segment": {"slices": "region"},
            "one centre": {"by": "hospital"},
            "from week 9": {"by": "week"},
        }.get(self.place, {})
        roles |= {"folds": {"fold": "fold"}, "weights": {"weight": "w"}}.get(self.mode, {})
        return ff.from_tally(ff.tally(rows, **roles)) if self.mode == "tallies" else ff.evaluate(rows, **roles)

    def screen(self, rng):
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            return first_screen(self.evaluation(rng))

    def is_found(self, screen):
        """With its kind and its place, on the first screen."""
        claims = (each.claim for each in screen if (each.result, each.model) == ("fault", "p"))
        return any(
            PLACES[self.place] in claim and any(word in claim for word in KINDS[self.kind][0]) for claim in claims
        )

    def has_a_tick(self, screen):
        return any((each.result, each.model) == ("sound", "p") and KINDS[self.kind][1] in each.about for each in screen)


FAULTS = [
    each for kind in KINDS for place in PLACES for mode in MODES if (each := Planted(kind, place, mode)).is_possible
]
SOUND = [Planted(None, place, mode) for place in PLACES for mode in MODES]
