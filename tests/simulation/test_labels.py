"""Intervals where most labels are estimated: each covers at least 93% of the time."""

import zlib
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl
import pytest
from scipy import special

import fourfold as ff
from tests.support import ROOT

METRICS = ["precision", "recall", "roc_auc", "average_precision", "brier"]
_GRID = np.linspace(-9, 9, 6_001)
_ROWS_AT_ONCE = 400_000


@dataclass(frozen=True)
class Week:
    """A normal `x` sets the score and the chance of a positive. The score is too extreme, and the AUC about 0.87."""

    rows: int
    # The share of flagged rows that have a label, and of the others.
    labelled: tuple[float, float]
    shift: float = 0
    # At 0 the model is broken.
    skill: float = 2
    # How far the true curve waves about a straight line, on the logit scale.
    waves: float = 0
    is_decision: bool = False
    weight_sigma: float = 0
    cluster_size: int = 1

    def chance(self, x):
        return special.expit(self.skill * x - 1 - self.skill / 2 + self.waves * np.sin(3 * x))

    def score(self, x):
        return x >= 0.8 if self.is_decision else special.expit(2.5 * (x - 0.8))

    def draw(self, rng, weeks):
        """The rows of a cluster share half the noise, both in the score and in the label."""
        place = np.arange(weeks * self.rows)
        cluster = place // self.cluster_size

        def noise():
            return (rng.normal(size=len(place))[cluster] + rng.normal(size=len(place))) / np.sqrt(2)

        x, rival = noise() + self.shift, noise()
        y = pl.Series(special.ndtr(noise()) < self.chance(x))
        is_hidden = pl.Series(rng.random(len(x)) >= np.where(x >= 0.8, *self.labelled))
        # Each of these is as far from `x` as the other, so they are equally good.
        twins = {name: self.score(0.9 * x + sign * 0.4 * rival) for name, sign in (("a", 1), ("b", -1))}
        others = {"week": place // self.rows, "cluster": cluster, "w": rng.lognormal(0, self.weight_sigma, len(x))}
        return pl.DataFrame({"y": y.set(is_hidden, None), "s": self.score(x), **twins, **others})

    def evaluation(self, rows, score="s", **more):
        roles = {"weight": "w" if self.weight_sigma else None, "cluster": "cluster" if self.cluster_size > 1 else None}
        return ff.evaluate(rows, label="y", score=score, by="week", missing="estimate", **roles, **more)

    @property
    def metrics(self):
        return METRICS[:2] if self.is_decision else METRICS

    def population(self):
        """Labels, scores and weights."""
        x = (_GRID[1:] + _GRID[:-1]) / 2 + 0.8
        share, chance = np.diff(special.ndtr(_GRID + 0.8 - self.shift)), self.chance(x)
        label, weight = np.repeat([1, 0], len(x)), np.append(share * chance, share * (1 - chance))
        return label, np.tile(self.score(x), 2), weight

    def truth(self):
        label, score, weight = self.population()
        return {name: getattr(ff, name).compute(label, score, weight=weight) for name in self.metrics}


class Income(Week):
    """Rows drawn from real predictions, whose calibration curve has no simple form."""

    @cached_property
    def _table(self):
        return pl.read_csv(ROOT / "reports/income/income.csv").select(y="income_over_50k", s="p_logistic")

    def draw(self, rng, weeks):
        rows = self._table[rng.integers(0, self._table.height, weeks * self.rows)]
        is_labelled = pl.Series(rng.random(rows.height) < np.where(rows["s"] >= 0.5, *self.labelled))
        return rows.with_columns(y=pl.when(is_labelled).then("y"), week=np.arange(rows.height) // self.rows)

    def truth(self):
        return {name: getattr(ff, name).compute(*self._table) for name in METRICS}


def alone(week, rng, samples, table=lambda week, rows: week.evaluation(rows).metrics(week.metrics)):
    """Each week has labels enough for a curve of its own, so one table can hold many."""
    most = max(_ROWS_AT_ONCE // week.rows, 1)
    return pl.concat(table(week, week.draw(rng, min(most, samples - done))) for done in range(0, samples, most))


def after(earlier, week, rng, samples):
    """The week follows one with all its labels."""

    def once():
        rows = pl.concat([earlier.draw(rng, 1), week.draw(rng, 1).with_columns(pl.col("week", "cluster") + 10**6)])
        return week.evaluation(rows).metrics(METRICS[:3]).tail(3)

    return pl.concat(once() for _ in range(samples))


def covered(found, truth):
    """A sample without an interval has missed."""
    true = pl.col("metric").replace_strict(truth)
    holds = true.is_between("lower", "upper").fill_null(False)
    return dict(found.group_by("metric", maintain_order=True).agg(rate=holds.mean()).rows())


RANDOM, QUEUE = Week(4_000, (0.05, 0.05)), Week(4_000, (0.9, 0.08))
VARIANTS = {"plain": {}, "weights": {"weight_sigma": 1}, "clusters": {"cluster_size": 20}}
OWN = {
    f"{name}, {variant}": replace(week, **options)
    for name, week in (("200 labels at random", RANDOM), ("review queue", QUEUE))
    for variant, options in VARIANTS.items()
} | {
    "40 labels": Week(400, (0.1, 0.1)),
    "a judge's verdicts": Week(2_000, (0.05, 0.05), is_decision=True),
    "a wavy curve": replace(QUEUE, waves=0.5),
    "income": Income(4_000, QUEUE.labelled),
}
QUICK = {"review queue, clusters", "200 labels at random, weights", "300"}


@pytest.fixture
def rng(request):
    if request.config.getoption("--quick") and request.node.callspec.id not in QUICK:
        pytest.skip("only in the full run")
    return np.random.default_rng(zlib.crc32(request.node.name.encode()))


@pytest.mark.parametrize("name", OWN)
def test_from_the_weeks_own_labels(name, rng, samples, expect):
    runs = samples(1_500)
    expect(covered(alone(OWN[name], rng, runs), OWN[name].truth()), runs, low=0.93)


@pytest.mark.parametrize("variant", VARIANTS)
def test_in_a_new_week_of_shifted_scores_and_no_labels(variant, rng, samples, expect):
    earlier, runs = Week(2_000, (1, 1), **VARIANTS[variant]), samples(1_000)
    week = replace(earlier, labelled=(0, 0), shift=0.4)
    expect(covered(after(earlier, week, rng, runs), week.truth()), runs, low=0.93)


@pytest.mark.parametrize("rows", [2_000, 300])
def test_in_a_broken_week_that_is_a_fifth_labelled(rows, rng, samples, expect):
    week, runs = Week(rows, (0.2, 0.2), skill=0), samples(1_500)

    def beside_sound_ones(week, rows):
        sound = Week(rows.height * 3, (1, 1)).draw(rng, 1).with_columns(pl.col("week") - 1)
        return week.evaluation(pl.concat([sound, rows])).metrics(METRICS).filter(pl.col("week") >= 0)

    expect(covered(alone(week, rng, runs, beside_sound_ones), week.truth()), runs, low=0.93)


@pytest.mark.parametrize("variant", VARIANTS)
def test_between_equally_good_models(variant, rng, samples, expect):
    week, runs = Week(2_000, (0.1, 0.1), **VARIANTS[variant]), samples(1_000)
    found = alone(week, rng, runs, lambda week, rows: week.evaluation(rows, ["a", "b"]).compare(METRICS))
    expect(covered(found, dict.fromkeys(METRICS, 0.0)), runs, low=0.93)


@pytest.mark.parametrize("skill", [0, 1.4, 2])
def test_in_the_whole_where_a_segment_with_few_labels_may_be_worse(skill, rng, samples, expect):
    sound, other, runs = Week(1_000, (1, 1)), Week(1_000, (0.15, 0.15), skill=skill), samples(600)

    def overall(_, rows):
        parts = [rows.with_columns(part=0), other.draw(rng, rows.height // other.rows).with_columns(part=1)]
        ev = ff.evaluate(pl.concat(parts), label="y", score="s", by="week", slices="part", missing="estimate")
        return ev.metrics(METRICS[:3]).filter(segment="all")

    label, score, weight = np.hstack([sound.population(), other.population()])
    truth = {name: getattr(ff, name).compute(label, score, weight=weight) for name in METRICS[:3]}
    expect(covered(alone(sound, rng, runs, overall), truth), runs, low=0.93)


CALIBRATION = ["observed_expected", "calibration_slope", "calibration_intercept", "brier_skill"]


@pytest.mark.parametrize("name", [name for name in OWN if name not in ("a judge's verdicts", "income")])
def test_calibration_from_the_weeks_own_labels(name, rng, samples, expect):
    week, runs = OWN[name], samples(1_000)
    label, score, weight = week.population()
    truth = {metric: getattr(ff, metric).compute(label, score, weight=weight) for metric in CALIBRATION}
    found = alone(week, rng, runs, lambda week, rows: week.evaluation(rows).metrics(CALIBRATION))
    expect(covered(found.drop_nulls("estimate"), truth), runs, low=0.93)


@pytest.mark.parametrize("variant", VARIANTS)
def test_the_gap_of_a_worse_segment_on_a_review_queue(variant, rng, samples, expect):
    sound, runs = Week(1_500, (0.9, 0.15), **VARIANTS[variant]), samples(600)
    worse = replace(sound, skill=1.2, labelled=(0.6, 0.1))

    def gap(_, rows):
        others = (each.draw(rng, rows.height // sound.rows) for each in (sound, worse))
        parts = [
            each.with_columns(pl.col("cluster") + 10**7 * part, part=part) for part, each in enumerate((rows, *others))
        ]
        return sound.evaluation(pl.concat(parts), slices="part").gaps(METRICS[:3]).filter(segment="2")

    truth = {name: worse.truth()[name] - sound.truth()[name] for name in METRICS[:3]}
    expect(covered(alone(sound, rng, runs, gap).drop_nulls("difference"), truth), runs, low=0.93)
