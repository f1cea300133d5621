"""`evaluate`, and the `Evaluation` that it returns. Whatever loads Altair or narwhals waits for its first use."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from typing import TYPE_CHECKING, Any, Generic, Literal, Protocol, TypeAlias, TypedDict, TypeVar, Unpack, cast, overload

import polars as pl

from fourfold.calibrators import Calibrator
from fourfold.data.dataset import Dataset
from fourfold.errors import Wording, refusal
from fourfold.inference.core.methods import ANALYTIC, Method
from fourfold.inputs.arrays import Array, Arrays, is_array, tabled
from fourfold.inputs.classes import has_classes
from fourfold.inputs.columns import Classes, Column
from fourfold.inputs.models import Directions, Scales, Scores
from fourfold.inputs.options import Abstain, Bins, MissingOrEstimate, choice, number
from fourfold.inputs.rules import Positive
from fourfold.inputs.source import Source
from fourfold.inputs.spec import COLUMN_ARGUMENTS, Slices, Spec, Thresholds
from fourfold.metrics.catalog import MetricLike, Metrics, Rules
from fourfold.tables.changes import changes_table
from fourfold.tables.checks import check_table
from fourfold.tables.comparison import compare_table
from fourfold.tables.curves import curve_table, decision_table, roc_table, sweep_table, top_k_table
from fourfold.tables.drift import drift_table
from fourfold.tables.estimates import confusion_table, metrics_table
from fourfold.tables.explanation import explain_table
from fourfold.tables.fairness import fairness_table
from fourfold.tables.gains import gains_table
from fourfold.tables.gaps import gaps_table
from fourfold.tables.leaderboard import leaderboard_table
from fourfold.tables.matrix import matrix_table
from fourfold.tables.pooling import pool_table
from fourfold.tables.power import power_table
from fourfold.tables.recalibration import fitted_calibrator
from fourfold.tables.reliability import calibration_table, decomposition_table
from fourfold.tables.requirement import require_rules
from fourfold.tables.sample_size import sample_size_table
from fourfold.tables.smooth import calibration_curve_table
from fourfold.tables.thresholds import choose_threshold_table
from fourfold.tables.top_label import top_label_of
from fourfold.tables.weak_slices import weak_slices_table

if TYPE_CHECKING:
    from fourfold.charts.accessor import Plots
    from fourfold.report.document import Report

FrameT = TypeVar("FrameT", pl.DataFrame, pl.LazyFrame)
Tally: TypeAlias = pl.DataFrame | pl.LazyFrame | str | PathLike[str]
Labels: TypeAlias = Column | Mapping[Any, Column]
ClassScores: TypeAlias = Classes | Mapping[str, Classes]
CalibrationMethod: TypeAlias = Literal["logistic", "isotonic", "smooth", "temperature"]
Interval: TypeAlias = Literal["analytic", "bootstrap", "textbook"] | None


class ArrowStream(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


class PandasFrame(Protocol):
    @property
    def iloc(self) -> Any: ...


Table: TypeAlias = pl.DataFrame | ArrowStream | PandasFrame | Mapping[str, Any]


class Evaluation(Generic[FrameT]):
    """Predictions whose columns have been named. Make one with `evaluate` or `from_tally`.

    Every table starts with `model`, then the `by` columns, then `slice` and `segment` if there are slices.
    """

    __slots__ = ("_data",)

    def __init__(self, data: Dataset) -> None:
        self._data = data

    def __repr__(self) -> str:
        spec = self._data.spec
        models = f"model={spec.name('model')!r}" if spec.design.is_long else f"score={list(spec.scores)!r}"
        keys = f"by={[spec.name(column) for column in spec.own_by]!r}, slices={list(spec.slices)!r}"
        return f"<Evaluation label={spec.name('label')!r}, {models}, {keys}>"

    def metrics(
        self, metrics: Metrics | None = None, *, interval: Interval = "analytic", resamples: int = 1000, seed: int = 0
    ) -> FrameT:
        """`metric, estimate, lower, upper, std_error, no_skill, rows, positives, note`.

        With `missing="estimate"`, also `labelled`. `interval="textbook"` gives the published method, for a paper.

        >>> ev = ff.evaluate({"y": [0, 0, 1, 1], "p": [0.1, 0.4, 0.35, 0.8]}, label="y", score="p")
        >>> ev.metrics(["roc_auc", "recall"]).select("metric", "estimate").rows()
        [('roc_auc', 0.75), ('recall', 0.5)]
        """
        asked = Method.of(
            choice("interval", interval, ("analytic", "bootstrap", "textbook", None)) or "analytic", resamples, seed
        )
        method = ANALYTIC if interval == "analytic" else asked
        return cast(FrameT, metrics_table(self._data, metrics, method if interval else None))

    def confusion(self) -> FrameT:
        """`threshold, tp, fp, fn, tn`. The threshold is null for hard decisions, and when it varies between rows."""
        return cast(FrameT, confusion_table(self._data))

    def confusion_matrix(self) -> FrameT:
        """`actual, predicted, count` for every pair of classes. Two classes are named `positive` and `negative`."""
        return cast(FrameT, matrix_table(self._data))

    def pool(
        self, metrics: Metrics | None = None, *, over: str, interval: Literal["analytic", "textbook"] = "analytic"
    ) -> FrameT:
        """A random-effects summary of the groups of one `by` column, such as hospitals.

        `metric, estimate, lower, upper, prediction_lower, prediction_upper, tau, i_squared, groups, note`.
        The prediction interval is for a new group's true value. `interval="textbook"` equals R's metafor.
        """
        return cast(FrameT, pool_table(self._data, metrics, over, interval))

    def sweep(
        self,
        thresholds: float | Iterable[float] | None = None,
        *,
        metrics: Metrics = ("precision", "recall", "specificity", "f1"),
    ) -> FrameT:
        """`threshold, tp, fp, fn, tn` and a column for each threshold metric, by falling threshold.

        By default there is a row for each distinct score, and one that flags nothing
        (with `inclusive=False`, everything).
        """
        return cast(FrameT, sweep_table(self._data, thresholds, metrics))

    def roc_curve(self, *, interval: bool = False) -> FrameT:
        """`threshold, fpr, tpr`. With `interval`, also `lower, upper`: a pointwise band for `tpr`."""
        return cast(FrameT, roc_table(self._data, interval))

    def pr_curve(self) -> FrameT:
        """`threshold, recall, precision`. Precision is null where nothing is flagged."""
        return cast(FrameT, curve_table(self._data, "recall", "precision"))

    def gain_curve(self) -> FrameT:
        """`threshold, flag_rate, recall, lift`."""
        return cast(FrameT, curve_table(self._data, "flag_rate", "recall", "lift"))

    def decision_curve(self, thresholds: float | Iterable[float] | None = None, *, interval: bool = False) -> FrameT:
        """`threshold, net_benefit, flag_all`; by default at the probabilities 0.99, 0.98, ..., 0.01.

        With `interval`, also `lower, upper`: a pointwise band for `net_benefit`.
        """
        return cast(FrameT, decision_table(self._data, thresholds, interval=interval))

    def calibration(
        self, bins: Bins = 10, *, strategy: Literal["uniform", "quantile", "isotonic"] = "uniform"
    ) -> FrameT:
        """`bin_lower, bin_upper, rows, predicted, observed, lower, upper`. `bins` is a number or edges."""
        return cast(FrameT, calibration_table(self._data, bins, strategy))

    def calibration_curve(self) -> FrameT:
        """`predicted, observed, lower, upper`: the smooth calibration curve, with its band."""
        return cast(FrameT, calibration_curve_table(self._data))

    def recalibration(self, method: CalibrationMethod = "logistic", *, model: str | None = None) -> pl.Expr:
        """The `calibrator`, as an expression of the score column, for other data that has that column."""
        return fitted_calibrator(self._data, method, model)[1]

    def calibrator(self, method: CalibrationMethod = "logistic", *, model: str | None = None) -> Calibrator:
        """A map from the model's scores to calibrated probabilities, to apply or to keep as JSON.

        With classes, the method is "temperature".
        """
        return fitted_calibrator(self._data, method, model)[0]

    def gains_table(self, bins: int = 10) -> FrameT:
        """The decile table, the riskiest band first. Ties stay in one band.

        `band, score_from, score_to, rows, positives, rate, lower, upper, cumulative_share, cumulative_recall, lift, ks`
        """
        return cast(FrameT, gains_table(self._data, bins))

    def top_label(self) -> "Evaluation[FrameT]":
        """A binary evaluation of whether the predicted class is right, with its probability as the score.

        Its calibration is the top-label one. In its sweep, `flag_rate` is the share answered, and `precision` is the
        accuracy of those answers.
        """
        return Evaluation(top_label_of(self._data))

    def leaderboard(self, metric: MetricLike | None = None) -> FrameT:
        """The models by one metric, the best first. Those that `may_be_best` include the truly best one, at `level`.

        `metric, estimate, lower, upper, rank, behind, behind_lower, behind_upper, may_be_best, note`.
        `behind` is the distance from the best other model, and is positive for a worse one.
        """
        return cast(FrameT, leaderboard_table(self._data, metric))

    def sample_size(
        self,
        metrics: Metrics | None = None,
        *,
        width: float | None = None,
        difference: float | None = None,
        power: float = 0.8,
    ) -> FrameT:
        """`metric, rows, positives, note`: what a sample like this one needs for intervals of that `width`.

        With `difference` in its place: what `compare` needs in order to find a difference that large from the first
        model, with probability `power`.
        """
        if (width is None) == (difference is None):
            raise refusal("Give either the {`width`} of an interval or the {`difference`} between two models.")
        if width is None:
            return cast(FrameT, power_table(self._data, metrics, difference, power))
        return cast(FrameT, sample_size_table(self._data, metrics, width))

    def decomposition(self) -> FrameT:
        """`metric, estimate, miscalibration, discrimination, uncertainty, note`, for the Brier score and log loss.

        estimate = miscalibration - discrimination + uncertainty.
        """
        return cast(FrameT, decomposition_table(self._data))

    def top_k(
        self, k: float | Iterable[float] | None = None, *, share: float | Iterable[float] | None = None
    ) -> FrameT:
        """`k, threshold, tp, precision, recall, lift` for the `k` highest scores, or for that `share` of the rows.

        A tie at the cut counts in proportion.
        """
        return cast(FrameT, top_k_table(self._data, k, share))

    def choose_threshold(
        self,
        *,
        maximize: MetricLike | None = None,
        minimize: MetricLike | None = None,
        require: Rules = (),
        confident: bool = False,
    ) -> FrameT:
        """`feasible, threshold, tp, fp, fn, tn` and the metrics named. Among equals, the highest threshold.

        With `confident`, the rules hold in the population with probability `level`, not only in these rows.

        >>> ev = ff.evaluate({"y": [1, 0, 1, 1, 0], "p": [0.9, 0.8, 0.7, 0.6, 0.5]}, label="y", score="p")
        >>> ev.choose_threshold(maximize="recall", require="precision >= 0.75")["threshold"].item()
        0.6
        """
        return cast(FrameT, choose_threshold_table(self._data, maximize, minimize, require, confident))

    def compare(
        self,
        metrics: Metrics | None = None,
        *,
        reference: str | None = None,
        interval: Literal["analytic", "bootstrap", "textbook"] = "analytic",
        resamples: int = 1000,
        seed: int = 0,
    ) -> FrameT:
        """`reference, metric, difference, lower, upper, std_error, p_value, note`: each model minus the reference.

        The reference is the first model unless named. Metrics without an analytic interval are bootstrapped.
        """
        return cast(FrameT, compare_table(self._data, metrics, reference, Method.of(interval, resamples, seed)))

    def gaps(
        self,
        metrics: Metrics | None = None,
        *,
        reference: Mapping[Any, object] | Literal["highest"] | None = None,
        contrast: Literal["difference", "ratio"] = "difference",
    ) -> FrameT:
        """Each segment against the rest of its slice, the segment that `reference` names for it, or the highest.

        `metric, estimate, reference, reference_estimate, difference, lower, upper, ratio, p_value, p_adjusted, note`.
        `lower` and `upper` bound the `contrast`.
        """
        return cast(FrameT, gaps_table(self._data, metrics, reference, contrast))

    def fairness(self, *, min_rows: int = 30) -> FrameT:
        """`criterion, difference, lower, upper, ratio, lowest, highest, note`: the widest gap within each slice."""
        return cast(FrameT, fairness_table(self._data, min_rows))

    def weak_slices(
        self,
        columns: Column | Sequence[Column],
        *,
        metric: MetricLike | None = None,
        depth: int = 2,
        min_rows: int = 50,
        fdr: float = 0.05,
    ) -> FrameT:
        """Segments of `columns`, crossed up to `depth`, where the model is wrong; the most significant first.

        `slice, segment, rows, finding, metric, estimate, reference_estimate, p_adjusted`.
        The reference is all other rows.
        """
        return cast(FrameT, weak_slices_table(self._data, columns, metric, depth, min_rows, fdr))

    def check(
        self,
        rules: Rules,
        *,
        confident: bool = False,
        reference: str | None = None,
        baseline: str | None = None,
        min_rows: int = 0,
    ) -> FrameT:
        """`rule, estimate, lower, upper, verdict, note`; the verdict is `pass`, `fail`, `undecided` or `skipped`.

        With `confident` the whole interval must agree. `change(metric)` is the difference from the model `baseline`, by
        default the first; with `reference`, every metric's rule is. Groups under `min_rows` are skipped.
        """
        return cast(FrameT, check_table(self._data, rules, confident, reference, baseline, min_rows))

    def require(
        self,
        rules: Rules,
        *,
        confident: bool = False,
        reference: str | None = None,
        baseline: str | None = None,
        min_rows: int = 0,
    ) -> pl.DataFrame:
        """As `check`, but at once, and raises an AssertionError that lists what did not pass, the worst first."""
        __tracebackhide__ = True
        return require_rules(self._data, rules, confident, reference, baseline, min_rows)

    def drift(
        self, columns: Column | Sequence[Column] = (), *, reference: pl.Expr | None = None, bins: int = 10
    ) -> FrameT:
        """`column, psi, noise_floor, p_value, p_adjusted, note` for each `by` group outside the reference.

        The score comes first, as `(score)`. `reference` picks `by` groups; by default it is the first.
        """
        return cast(FrameT, drift_table(self._data, columns, reference, bins))

    def changes(self, metrics: Metrics | None = None, *, over: str | None = None, fdr: float = 0.05) -> FrameT:
        """`metric, since, before, after, difference, lower, upper, p_adjusted`: lasting shifts along a `by` column."""
        return cast(FrameT, changes_table(self._data, metrics, over, fdr))

    def explain(self, metric: MetricLike, *, reference: pl.Expr | None = None) -> FrameT:
        """`metric, mix, within, note`: each segment's part in how a `by` group differs from the reference."""
        return cast(FrameT, explain_table(self._data, metric, reference))

    @property
    def plot(self) -> "Plots":
        """Altair charts: `ev.plot.roc()`, `ev.plot.calibration()` and so on."""
        from fourfold.charts.accessor import Plots

        return Plots(self._data)

    def report(
        self,
        path: str | PathLike[str] | None = None,
        *,
        title: str | None = None,
        metrics: Metrics | None = None,
        rules: Rules = (),
        reference: str | None = None,
        against: Mapping[Any, object] | None = None,
        baseline: str | None = None,
        min_rows: int = 0,
        focus: object = None,
        time: str | Sequence[str] | None = None,
        centres: str | Sequence[str] | None = None,
        min_cell: int = 5,
    ) -> "Report":
        """Build the report, which shows in a notebook. With `path`, also write it as HTML, or for .md Markdown."""
        from fourfold.report.document import report_path
        from fourfold.report.reporting import build_report

        target = None if path is None else report_path(path)
        report = build_report(
            self._data,
            title=title,
            metrics=metrics,
            rules=rules,
            reference=reference,
            against=against,
            baseline=baseline,
            min_rows=min_rows,
            focus=focus,
            time=time,
            centres=centres,
            min_cell=min_cell,
        )
        if target:
            report.save(target)
        return report


class _Options(TypedDict, total=False):
    positive: Positive | None
    scale: Scales
    inclusive: bool
    missing: MissingOrEstimate
    prevalence: float | None
    level: float
    direction: Directions
    abstain: Abstain | None


class _Settings(_Options, total=False):
    by: Column | Sequence[Column]
    slices: Slices
    threshold: Thresholds | None
    weight: Column | None
    frequency: Column | None
    cluster: Column | None
    model: Column | None
    row_id: Column | Sequence[Column] | None
    proxy: Column | None
    fold: Column | Sequence[Column]


class _ArraySettings(_Options, total=False):
    by: Arrays
    slices: Arrays
    threshold: float | Array | Mapping[str, float] | pl.DataFrame | None
    weight: Array | None
    frequency: Array | None
    cluster: Array | None
    model: Array | None
    row_id: Arrays | None
    proxy: Array | None
    fold: Arrays


@overload
def evaluate(
    data: pl.LazyFrame, *, label: Labels | None = None, score: Scores | ClassScores, **settings: Unpack[_Settings]
) -> Evaluation[pl.LazyFrame]: ...
@overload
def evaluate(
    data: Table, *, label: Labels | None = None, score: Scores | ClassScores, **settings: Unpack[_Settings]
) -> Evaluation[pl.DataFrame]: ...
@overload
def evaluate(
    *, label: Array | Mapping[Any, Array] | None = None, score: Arrays | ClassScores, **settings: Unpack[_ArraySettings]
) -> Evaluation[pl.DataFrame]: ...
def evaluate(
    data: pl.LazyFrame | Table | None = None,
    *,
    label: Labels | Array | Mapping[Any, Array] | None = None,
    score: Scores | Arrays | ClassScores,
    by: Column | Sequence[Column] | Arrays = (),
    slices: Slices | Arrays = (),
    positive: Positive | None = None,
    scale: Scales = "probability",
    threshold: Thresholds | Array | None = None,
    inclusive: bool = True,
    weight: Column | Array | None = None,
    frequency: Column | Array | None = None,
    cluster: Column | Array | None = None,
    model: Column | Array | None = None,
    row_id: Column | Sequence[Column] | Arrays | None = None,
    missing: MissingOrEstimate = "raise",
    level: float = 0.95,
    direction: Directions = "higher",
    fold: Column | Sequence[Column] | Arrays = (),
    prevalence: float | None = None,
    proxy: Column | Array | None = None,
    abstain: Abstain | None = None,
) -> Evaluation[Any]:
    """Name the columns once, then ask for tables, charts and a report. A LazyFrame gives LazyFrames.

    Args:
        data: A Polars DataFrame or LazyFrame, a pandas DataFrame, an Arrow table or a dict of arrays.
            Without it, each column is an array, and `score`, `by` and `slices` may map names to arrays.
        label: The true class. Like every column argument, a name or an expression.
            Where a row can have several classes, a list of them, or a mapping from class to a column of 0 and 1.
            Without it, only what needs no label works: `flag_rate`, its gaps, demographic parity and `drift`.
        score: One column, several, a selector, or a mapping from model name to column. For more than two classes,
            `ff.classes(...)` in place of a column.
        by: Columns that split every result, as in `group_by`.
        slices: Columns, or tuples of them to cross, whose segments are shown beside the whole.
        positive: The positive label, unless it is True or 1.
        scale: What the scores are: "probability", "logit", or "raw" for any finite number; or a mapping by model.
        threshold: A number, a column, a mapping by model, or the frame from `choose_threshold`.
        inclusive: Whether a score equal to the threshold is flagged.
        weight: A sampling or importance weight.
        frequency: How many identical rows each row stands for.
        cluster: Marks rows that are not independent, such as one patient's. Changes only intervals and p-values.
        model: In long data, the column that names the model.
        row_id: One column or several that name each row. It pairs the models' rows in long data, and an id that
            recurs draws a warning.
        missing: Whether a missing label, score or weight raises an error or drops its row. With "estimate", a row
            that lacks only its label stays, and counts by the chance that labelled rows of its score are positive.
        level: The confidence level of every interval.
        direction: Whether a "higher" or a "lower" score means positive; or a mapping by model. Thresholds stay in
            the score's units.
        fold: The fold of a cross-validation; if it was repeated, the repeat and then the fold. `metrics`, `compare`
            and `check` then give the mean over folds.
        prevalence: If the classes were sampled apart, the share of positives in the population. Results are then
            that population's, and intervals take the class sizes as fixed.
        proxy: With `missing="estimate"`, a cheap label that every row has, such as an LLM's verdict or grade. It
            narrows the intervals as far as it agrees with the true labels, and is never taken for them.
        abstain: A missing score is then the model's refusal to answer. With "exclude" a model is measured on what it
            answers, and with "wrong" a refusal counts as the wrong decision. `coverage` is the share answered.

    >>> ff.evaluate(label=[0, 0, 1, 1], score=[0.1, 0.4, 0.35, 0.8]).metrics("roc_auc")["estimate"].item()
    0.75
    """
    given = dict(locals())
    if data is None:
        given |= {"label": Classes(label)} if has_classes(score) and label is not None else {}
        data, columns = tabled({name: given[name] for name in COLUMN_ARGUMENTS if _is_column(name, given[name])})
        given |= columns
    used = [given[name] for name in COLUMN_ARGUMENTS]
    source = Source.of(data, used).snapshot(list(data) if isinstance(data, Mapping) else used)
    return Evaluation(Dataset.of(Spec.of(source.frame.lazy(), given), source))


def _is_column(argument: str, value: object) -> bool:
    if argument == "threshold":
        return is_array(value) and not isinstance(value, pl.DataFrame)
    is_empty = isinstance(value, list | tuple) and not value and argument != "label"
    return argument == "score" or not (value is None or is_empty)


def worded(evaluation: Evaluation[FrameT], wording: Wording) -> Evaluation[FrameT]:
    """The same evaluation, with its notes in other words."""
    return Evaluation(replace(evaluation._data, spec=replace(evaluation._data.spec, wording=wording)))


def from_tally(
    tallies: Tally | Iterable[Tally], *, level: float = 0.95, prevalence: float | None = None
) -> Evaluation[pl.DataFrame]:
    """Merge one tally or several, as frames or paths of Parquet files, into an evaluation.

    A `prevalence` replaces the one that they were made with, if any.
    """
    from fourfold.tallies.cells import dataset_of
    from fourfold.tallies.stored import opened

    cells, settings = opened(tallies)
    settings |= {} if prevalence is None else {"prevalence": number("prevalence", prevalence, 0, 1)}
    return Evaluation(dataset_of(cells, settings, number("level", level, 0, 1)))
