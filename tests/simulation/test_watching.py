"""False alarms of `drift` and `changes` in steady runs, and what `changes` finds."""

import warnings
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np
import polars as pl
import pytest
from scipy.special import expit, logit

import fourfold as ff

SEVERAL = ["roc_auc", "average_precision", "log_loss", "brier", "precision", "recall", "specificity", "f1", "mcc"]


@dataclass(frozen=True)
class Stream:
    """The rows of each period, and how far apart the classes' scores lie in it."""

    rows: list[int]
    prevalence: float = 0.2
    separation: float | list[float] = 1.5
    # The standard deviation of the periods' own separations.
    wobble: float = 0.0
    # How much that wobble correlates from one period to the next.
    autocorrelation: float = 0.0
    weights: str = ""
    # How many rows a cluster has in a period, and for how many periods it stays.
    cluster: tuple[int, int] | None = None
    # The share of the flagged rows, and of the others, that have a label.
    labelled: tuple[float, float] | None = None
    roles: dict = field(init=False, default_factory=dict)

    def __post_init__(self):
        self.roles.update({"weight": "w"} if self.weights else {}, **({"cluster": "c"} if self.cluster else {}))
        self.roles.update({"missing": "estimate"} if self.labelled else {})

    def draw(self, rng, runs):
        periods = len(self.rows)
        period = np.tile(np.repeat(np.arange(periods), self.rows), runs)
        run, size = np.repeat(np.arange(runs), sum(self.rows)), len(period)
        wobble, phi = rng.normal(size=(runs, periods)), self.autocorrelation
        for later in range(1, periods):
            wobble[:, later] = phi * wobble[:, later - 1] + (1 - phi**2) ** 0.5 * wobble[:, later]
        separation = (self.separation + self.wobble * wobble)[run, period]
        y, noise, cluster = rng.random(size) < self.prevalence, rng.normal(size=size), np.arange(size)
        if self.cluster:
            seat = np.tile(np.concatenate([np.arange(rows) for rows in self.rows]), runs) // self.cluster[0]
            named = (run * size + seat) * 2 * periods + (period + seat % self.cluster[1]) // self.cluster[1]
            cluster = np.unique(named, return_inverse=True)[1]
            y, noise = y[cluster], 0.8 * rng.normal(size=size)[cluster] + 0.6 * noise
        weight = {"lognormal": rng.lognormal(0, 1.2, size), "negatives": np.where(y, 1.0, 20.0)}.get(self.weights, 1.0)
        score = expit(1.5 * (noise + separation * y - 0.75) + logit(max(self.prevalence, 0.15)))
        # One value in three is rarer than one row in a hundred.
        kind = rng.zipf(2, size).clip(max=30)[cluster].astype(str)
        if self.labelled:
            y = pl.Series(y).set(pl.Series(rng.random(size) > np.where(score >= 0.5, *self.labelled)), None)
        return pl.DataFrame({"run": run, "t": period, "y": y, "s": score, "w": weight, "c": cluster, "kind": kind})

    def changes(self, rng, runs, metrics):
        batch = max(1, 2_000_000 // sum(self.rows))
        found = []
        for start in range(0, runs, batch):
            rows = self.draw(rng, min(batch, runs - start)).with_columns(pl.col("run") + start)
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "changes passes over")
                found.append(
                    ff.evaluate(rows, label="y", score="s", by=["run", "t"], **self.roles).changes(metrics, over="t")
                )
        return pl.concat(found)


UNEQUAL = [30, 900, 60, 200, 15, 500, 100, 40, 1200, 25, 300, 20]
STEADY = {
    "plain": Stream([300] * 12),
    "two periods": Stream([300] * 2),
    "four periods": Stream([300] * 4),
    "a year": Stream([100] * 52),
    "tiny periods": Stream([12] * 30),
    "unequal periods": Stream(UNEQUAL),
    "growing volume": Stream([25] * 30 + [400] * 10),
    "a newest period just begun": Stream([500] * 8 + [10], separation=3),
    "rare positives": Stream([500] * 12, prevalence=0.01),
    "uneven weights": Stream([300] * 12, weights="lognormal"),
    "down-sampled negatives": Stream(UNEQUAL, weights="negatives"),
    "clusters": Stream([300] * 12, cluster=(10, 1)),
    "few clusters": Stream([240] * 12, cluster=(30, 1), weights="lognormal"),
    "clusters that stay": Stream([200] * 24, cluster=(3, 10)),
    "all at once": Stream(UNEQUAL, prevalence=0.1, weights="negatives", cluster=(3, 4)),
}
WOBBLING = {
    "wobble": Stream([600] * 12, wobble=0.25),
    "wobble in three periods": Stream([600] * 3, wobble=0.25),
    "much wobble": Stream([1000] * 12, wobble=0.5),
    "wobble in seven periods": Stream([1000] * 7, wobble=0.4),
    "wobble in four periods": Stream([600] * 4, wobble=0.25),
    "wobble in unequal periods": Stream([100] * 9 + [3000] * 2, wobble=0.25),
}


def only_in_full(request, is_quick_too=False):
    if request.config.getoption("--quick") and not is_quick_too:
        pytest.skip("only in the full run")


def chosen(name, request):
    only_in_full(request, name == "all at once")
    return (STEADY | WOBBLING)[name]


@pytest.mark.parametrize("name", [*STEADY, *WOBBLING])
def test_changes_is_silent_in_steady_runs(name, request, rng, samples, expect):
    stream, runs = chosen(name, request), samples(600)
    asked = {"several": SEVERAL} | {each: [each] for each in ("roc_auc", "average_precision", "log_loss", "precision")}
    expect(
        {key: stream.changes(rng, runs, each)["run"].n_unique() / runs for key, each in asked.items()}, runs, high=0.06
    )


YEAR = Stream([600] * 52, wobble=0.25, autocorrelation=0.5)


def missed(*values, by):
    return pytest.param(*values, marks=pytest.mark.xfail(reason=f"The docs give this miss: {by}.", strict=True))


@pytest.mark.parametrize(
    ("weeks", "phi"), [(52, 0), (52, 0.5), missed(52, 0.8, by="the test assumes 0.5"), missed(12, 0.5, by="few weeks")]
)
def test_one_look_at_correlated_weeks_is_silent(weeks, phi, request, rng, samples, expect):
    only_in_full(request)
    runs = samples(400)
    found = replace(YEAR, rows=YEAR.rows[:weeks], autocorrelation=phi).changes(rng, runs, "roc_auc")
    expect({"alarms": found["run"].n_unique() / runs}, runs, high=0.07)


WEEKLY_RUNS, WEEKLY_FDR = 200, 0.0005


@cache
def least_p_of_weekly_looks(wobble):
    """For each year that raised an alarm."""
    rows = replace(YEAR, rows=[300] * 52, wobble=wobble).draw(np.random.default_rng(20), WEEKLY_RUNS)
    looks = (
        ff.evaluate(rows.filter(pl.col("t") <= week), label="y", score="s", by=["run", "t"]).changes(
            "roc_auc", over="t"
        )
        for week in range(1, 52)
    )
    return pl.concat(looks).group_by("run").agg(pl.min("p_adjusted"))["p_adjusted"]


@pytest.mark.parametrize("fdr", [missed(0.05, by="each look has its own risk"), WEEKLY_FDR])
@pytest.mark.parametrize("wobble", [0, 0.25])
def test_a_look_every_week_is_silent(wobble, fdr, request, expect):
    only_in_full(request)
    expect({"alarms": (least_p_of_weekly_looks(wobble) <= fdr).sum() / WEEKLY_RUNS}, WEEKLY_RUNS, high=0.07)


@pytest.mark.parametrize("labelled", [(0.25, 0.25), (0.9, 0.15)], ids=["a sample", "a review queue"])
def test_changes_with_estimated_labels(labelled, request, rng, samples, expect):
    only_in_full(request)
    runs, metrics = samples(200), ["roc_auc", "precision", "recall"]
    steady = Stream([1000] * 6 + [2000] * 4, labelled=labelled)
    expect({"steady": steady.changes(rng, runs, metrics)["run"].n_unique() / runs}, runs, high=0.06)
    found = replace(steady, separation=[2] * 9 + [0]).changes(rng, runs, metrics).filter(since=9)
    expect({"collapse": found["run"].n_unique() / runs}, runs, low=0.8)


@pytest.mark.parametrize("name", STEADY)
def test_drift_is_silent_in_steady_runs(name, request, rng, samples, expect):
    stream = chosen(name, request)
    # With few periods the rate is the nominal 5%, which it takes more runs to tell from 6%.
    runs = samples(3000 if len(stream.rows) < 5 else 600)
    alarms = dict.fromkeys(("score", "with a category", "against three periods"), 0.0)
    for rows in stream.draw(rng, runs).partition_by("run"):
        ev = ff.evaluate(rows, label="y", score="s", by="t", **stream.roles)
        tables = ev.drift(), ev.drift("kind"), ev.drift(reference=pl.col("t") < min(3, len(stream.rows) - 1))
        for key, table in zip(alarms, tables, strict=True):
            alarms[key] += (table["p_adjusted"] <= 0.05).any() / runs
    expect(alarms, runs, high=0.06)


# A separation of 2 is an AUC of 0.92, 1.5 is 0.86, and 0 is 0.5. Each period's standard error is about 0.016.
SHIFTS = {
    "step": ([2] * 7 + [1.5] * 5, range(6, 9)),
    "slide": (list(np.linspace(2, 1.4, 26)), range(1, 26)),
    "steep slide": (list(np.linspace(2, 0, 6)), range(1, 6)),
    "collapse in the newest period": ([2] * 11 + [0], [11]),
    "collapse in the fifth period": ([2] * 4 + [0], [4]),
    "collapse in the third period": ([2] * 2 + [0], [2]),
    "collapse after a spell": ([1.5] * 3 + [0] * 3 + [1.5] * 4 + [0] * 2, [10]),
    "collapse after one bad period": ([1.5] * 3 + [0] + [1.5] * 7 + [0], [11]),
    "spell": ([2] * 8 + [1] * 4 + [2] * 8, [12]),
}


@pytest.mark.parametrize("name", SHIFTS)
def test_changes_finds(name, rng, samples, expect):
    (separation, dates), runs = SHIFTS[name], samples(400)
    stream = Stream([500] * len(separation), separation=separation)
    found = stream.changes(rng, runs, "roc_auc").filter(pl.col("since").is_in(list(dates)))
    expect({name: found["run"].n_unique() / runs}, runs, low=0.8)
    strictly = found.filter(pl.col("p_adjusted") <= WEEKLY_FDR)["run"].n_unique() / runs
    expect({f"at {WEEKLY_FDR}": strictly}, runs, low=0.9 * (name == "collapse in the newest period"))


@pytest.mark.parametrize("roles", [{}, {"weights": "lognormal"}, {"cluster": (5, 3)}], ids=str)
def test_the_interval_of_a_clear_step_covers_it(roles, rng, samples, expect):
    runs, stream = samples(600), replace(Stream([400] * 8, separation=[2] * 4 + [0] * 4), **roles)
    found = stream.changes(rng, runs, "roc_auc").group_by("run").agg(pl.all().get(pl.col("difference").arg_min()))
    truth = 0.5 - 0.921350
    expect({"difference": ((found["lower"] <= truth) & (truth <= found["upper"])).mean()}, found.height, low=0.93)
