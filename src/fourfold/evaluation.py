"""`Evaluation`, whose methods are the tables. Whatever loads Altair waits for its first use."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeAlias, TypeVar, cast

import polars as pl

from fourfold.calibrators import Calibrator
from fourfold.data.dataset import Dataset
from fourfold.display.overview import described, questions
from fourfold.display.shown import Shown
from fourfold.display.summary import summary_of
from fourfold.errors import Wording, refusal
from fourfold.inference.core.methods import ANALYTIC, Method
from fourfold.inputs.columns import Column
from fourfold.inputs.options import Bins, choice
from fourfold.metrics.catalog import MetricLike, Metrics, Rules
from fourfold.tables.changes import changes_table
from fourfold.tables.checks import check_table
from fourfold.tables.comparison import compare_table
from fourfold.tables.curves import curve_table, decision_table, pr_table, roc_table, sweep_table, top_k_table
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
CalibrationMethod: TypeAlias = Literal["logistic", "isotonic", "smooth", "temperature"]
Interval: TypeAlias = Literal["analytic", "bootstrap", "textbook"] | None


class Evaluation(Generic[FrameT]):
    """Predictions whose columns have been named. Make one with `ff.evaluate` or `ff.from_tally`.

    Start with `summary()` or `report()`. Most other methods return a tidy Polars frame, which `ff.show` lays out for
    reading. It is lazy if the data was.

    Every table starts with the same keys: `model`, any `class`, the `by` columns, and with slices also `slice` and
    `segment`. The whole population comes first, as `("overall", "all")`. Models, slices and metrics keep the order
    given, and other keys are sorted, with nulls last. `lower` and `upper` bound an interval at `level`. An undefined
    value is null, and `note` says why.

    The rows of a frame are checked once, and each model is sorted once for all tables. An evaluation pickles, so it
    works with joblib and spawned processes. Do not fork, because Polars can hang in a forked process.
    """

    __slots__ = ("_data",)

    def __init__(self, data: Dataset) -> None:
        self._data = data

    def __repr__(self) -> str:
        return "\n".join(described(self._data).text())

    def _repr_html_(self) -> str:
        return "\n".join([*described(self._data).html(), *questions(self._data).html()])

    def summary(
        self, metrics: Metrics | None = None, *, interval: Interval = "analytic", resamples: int = 1000, seed: int = 0
    ) -> Shown:
        """How good is each model? Gives the table that people paste.

        Metrics run down and models across, with a block for each group and segment. With classes, the overall and macro
        rows come first, and then a line for each class.

        Args:
            metrics: One metric or a list. Each is a name, such as `"recall"` or `"fbeta(beta=2)"`, or an `ff.Metric`.
                By default, the usual ones that suit the scores.
            interval: `"analytic"`; `"bootstrap"`, which some metrics need; `"textbook"`, the published method without
                any allowance, for a paper; or None for no intervals.
            resamples: How many resamples the bootstrap draws.
            seed: The seed of the bootstrap.

        Returns:
            A `Shown`, which prints and displays, and has `markdown`, `latex`, `html` and the tidy `frame`.

        Examples:
            >>> ev = ff.evaluate(ff.example("income"), label="income_over_50k", score=["p_logistic", "p_hgb"])
            >>> ev.summary(["roc_auc", "recall"])
            Overall: 16,281 rows, 3,944 positive
            Metric   p_logistic           p_hgb
            ROC AUC  0.910 (0.906–0.915)  0.928 (0.924–0.932)
            Recall   0.600 (0.585–0.615)  0.653 (0.638–0.668)
            <BLANKLINE>
            In parentheses: 95% intervals. Flagged when: score ≥ 0.5.
        """
        return summary_of(self._data, metrics, _method(interval, resamples, seed))

    def metrics(
        self, metrics: Metrics | None = None, *, interval: Interval = "analytic", resamples: int = 1000, seed: int = 0
    ) -> FrameT:
        """How good is each model? Gives each metric with its interval, as a tidy frame.

        Args:
            metrics: One metric or a list. Each is a name, such as `"recall"` or `"fbeta(beta=2)"`, or an `ff.Metric`.
                By default, those of prevalence, ROC AUC, average precision, log loss, Brier score, accuracy, precision,
                recall, specificity, NPV and F1 that suit the scores.
            interval: `"analytic"`; `"bootstrap"`, which some metrics need; `"textbook"`, the published method without
                any allowance, for a paper; or None for no intervals.
            resamples: How many resamples the bootstrap draws.
            seed: The seed of the bootstrap.

        Returns:
            `metric, estimate, lower, upper, std_error, no_skill, rows, positives, note`. `no_skill` is what scores
            unrelated to the label would get. With `missing="estimate"` there is also `labelled`, and `positives` counts
            the labelled ones.

        Examples:
            >>> ev = ff.evaluate(ff.example("spam"), label="is_spam", score="pred")
            >>> ff.show(ev.metrics(["roc_auc", "recall"]))
            model  metric              estimate  std_error  no_skill   rows  positives
            pred   roc_auc  0.823 (0.810–0.835)     0.0062     0.500  4,601      1,813
            pred   recall   0.574 (0.551–0.596)      0.012     0.251  4,601      1,813
        """
        return cast(FrameT, metrics_table(self._data, metrics, _method(interval, resamples, seed)))

    def confusion(self) -> FrameT:
        """How many rows are flagged rightly and wrongly at the threshold?

        Returns:
            `threshold, tp, fp, fn, tn`. The threshold is null for hard decisions, and when it varies between rows.

        Examples:
            >>> ev = ff.evaluate(ff.example("spam"), label="is_spam", score="pred")
            >>> ff.show(ev.confusion())
            model  threshold     tp   fp   fn     tn
            pred         0.5  1,040  114  773  2,674
        """
        return cast(FrameT, confusion_table(self._data))

    def confusion_matrix(self) -> FrameT:
        """How often is each class taken for each other?

        Returns:
            `actual, predicted, count` for every pair of classes. Two classes are named `positive` and `negative`.

        Examples:
            >>> ev = ff.evaluate(ff.example("digits"), label="digit", score=ff.classes("p_logistic"))
            >>> ff.show(ev.confusion_matrix().filter(pl.col("actual") != pl.col("predicted")).top_k(1, by="count"))
            model       actual  predicted  count
            p_logistic  3       8             12
        """
        return cast(FrameT, matrix_table(self._data))

    def pool(
        self, metrics: Metrics | None = None, *, over: str, interval: Literal["analytic", "textbook"] = "analytic"
    ) -> FrameT:
        """How well does it do at a typical centre, and what should a new one expect?

        This is a random-effects meta-analysis of the groups of one `by` column. A group without a value, a standard
        error or a name is left out, and `note` says so.

        Args:
            metrics: One metric or a list. Each is a name, such as `"recall"` or `"fbeta(beta=2)"`, or an `ff.Metric`.
                By default, the usual ones that suit the scores.
            over: The `by` column that names the centres.
            interval: `"textbook"` gives the result of R's metafor, whose prediction interval is often too narrow.

        Returns:
            `metric, estimate, lower, upper, prediction_lower, prediction_upper, tau, i_squared, groups, note`. The
            prediction interval is for a new group's true value. `tau` is the standard deviation of the groups' true
            values, on the logit scale for a metric with two ends and on the log scale for one with a lower end.
            `i_squared` is the share of the differences between groups that is not chance.

        Examples:
            >>> ev = ff.evaluate(ff.example("income"), label="income_over_50k", score="p_hgb", by="occupation")
            >>> ff.show(ev.pool("roc_auc", over="occupation").drop("note"))
            model  metric              estimate  prediction    tau  i_squared  groups
            p_hgb  roc_auc  0.900 (0.879–0.918)   0.81–0.95  0.307      0.878      12
        """
        return cast(FrameT, pool_table(self._data, metrics, over, interval))

    def sweep(
        self,
        thresholds: float | Iterable[float] | None = None,
        *,
        metrics: Metrics = ("precision", "recall", "specificity", "f1"),
    ) -> FrameT:
        """What would each threshold give?

        Args:
            thresholds: In the score's units. By default each distinct score, and `inf`, which flags nothing. With
                `inclusive=False` that extra row is at `-inf`, and flags everything.
            metrics: The threshold metrics to add as columns.

        Returns:
            `threshold, tp, fp, fn, tn` and a column for each metric, by falling threshold. Applying a row's threshold
            reproduces its counts.

        Examples:
            >>> ev = ff.evaluate(ff.example("spam"), label="is_spam", score="pred")
            >>> ff.show(ev.sweep([0.25, 0.5], metrics=["precision", "recall"]))
            model  threshold     tp     fp   fn     tn  precision  recall
            pred         0.5  1,040    114  773  2,674      0.901   0.574
            pred        0.25  1,708  2,060  105    728      0.453   0.942
        """
        return cast(FrameT, sweep_table(self._data, thresholds, metrics))

    def roc_curve(self, *, interval: bool = False) -> FrameT:
        """How many positives are found at each false positive rate?

        Args:
            interval: Whether to add a pointwise band for the true recall at that false positive rate. Both rates are
                uncertain, so it is wider than the interval of recall at a fixed threshold.

        Returns:
            `threshold, fpr, tpr` for each distinct score, and with `interval` also `lower, upper`.

        Examples:
            >>> ev = ff.evaluate(ff.example("spam"), label="is_spam", score="pred")
            >>> ff.show(ev.roc_curve(interval=True).filter(pl.col("fpr") <= 0.05).tail(1))
            model           threshold    fpr                  tpr
            pred   0.4433652008043025  0.050  0.599 (0.567–0.639)
        """
        return cast(FrameT, roc_table(self._data, interval))

    def pr_curve(self, *, interval: bool = False) -> FrameT:
        """How many flags are right at each recall?

        Args:
            interval: Whether to add a pointwise band for the true precision at that recall.

        Returns:
            `threshold, recall, precision` for each distinct score, and with `interval` also `lower, upper`. Precision
            is null where nothing is flagged.

        Examples:
            >>> ev = ff.evaluate(ff.example("spam"), label="is_spam", score="pred")
            >>> ff.show(ev.pr_curve(interval=True).filter(pl.col("recall") >= 0.5).head(1))
            model           threshold  recall            precision
            pred   0.6356903343204313   0.501  0.920 (0.897–0.937)
        """
        return cast(FrameT, pr_table(self._data, interval))

    def gain_curve(self) -> FrameT:
        """How many of the positives are found by flagging so many of the rows?

        Returns:
            `threshold, flag_rate, recall, lift` for each distinct score.

        Examples:
            >>> ev = ff.evaluate(ff.example("spam"), label="is_spam", score="pred")
            >>> ff.show(ev.gain_curve().filter(pl.col("flag_rate") >= 0.1).head(1))
            model           threshold  flag_rate  recall   lift
            pred   0.9525618839187078      0.100   0.240  2.395
        """
        return cast(FrameT, curve_table(self._data, "flag_rate", "recall", "lift"))

    def decision_curve(self, thresholds: float | Iterable[float] | None = None, *, interval: bool = False) -> FrameT:
        """Does acting on the model beat flagging everything, and flagging nothing?

        A threshold probability t says that a false alarm costs t / (1 - t) times what a positive found is worth.
        Flagging nothing has a net benefit of zero.

        Args:
            thresholds: In the score's units. By default at the probabilities 0.99, 0.98, ..., 0.01.
            interval: Whether to add a pointwise band for the net benefit, at up to 1,000 thresholds.

        Returns:
            `threshold, net_benefit, flag_all`, and with `interval` also `lower, upper`.

        Examples:
            >>> ev = ff.evaluate(ff.example("spam"), label="is_spam", score="pred")
            >>> ff.show(ev.decision_curve([0.4], interval=True))
            model  threshold          net_benefit  flag_all
            pred         0.4  0.225 (0.212–0.238)   -0.0099
        """
        return cast(FrameT, decision_table(self._data, thresholds, interval=interval))

    def calibration(
        self, bins: Bins = 10, *, strategy: Literal["uniform", "quantile", "isotonic"] = "uniform"
    ) -> FrameT:
        """Of the rows that get a probability near p, is a share of p positive?

        Args:
            bins: How many bins, or their edges. A bin holds its lower edge, and the last one its upper edge too.
            strategy: Bins of equal width, of equal size, or those that an isotonic fit chooses. The last two run from
                their lowest score to the next bin's. Isotonic bins are chosen on the same labels, so their intervals
                are only a guide.

        Returns:
            `bin_lower, bin_upper, rows, predicted, observed, lower, upper`. Empty bins are left out.

        Examples:
            >>> ev = ff.evaluate(ff.example("spam"), label="is_spam", score="pred")
            >>> ff.show(ev.calibration(2))
            model  bin_lower  bin_upper   rows  predicted             observed
            pred           0        0.5  3,447      0.242  0.224 (0.211–0.238)
            pred         0.5          1  1,154      0.849  0.901 (0.883–0.917)
        """
        return cast(FrameT, calibration_table(self._data, bins, strategy))

    def calibration_curve(self) -> FrameT:
        """What share of the rows is positive at each probability? Gives a smooth curve with its band.

        The curve is a logistic regression on a natural spline of the score's logit. A spline cannot follow a sharp
        step, so look at `calibration` too.

        Returns:
            `predicted, observed, lower, upper` at about 100 points. The band is pointwise, and is null where an
            interval cannot be trusted. With one class, so is the curve.

        Examples:
            >>> ev = ff.evaluate(ff.example("spam"), label="is_spam", score="pred")
            >>> ff.show(ev.calibration_curve().filter(pl.col("predicted") >= 0.5).head(1))
            model  predicted             observed
            pred       0.500  0.647 (0.620–0.674)
        """
        return cast(FrameT, calibration_curve_table(self._data))

    def recalibration(self, method: CalibrationMethod = "logistic", *, model: str | None = None) -> pl.Expr:
        """What should the probabilities have been? Gives the `calibrator`, applied to the score column.

        Args:
            method: As for `calibrator`.
            model: Which model, if there are several.

        Returns:
            A Polars expression without a Python step. It reads the same score column in other data, and is named after
            it.

        Examples:
            >>> ev = ff.evaluate(ff.example("spam"), label="is_spam", score="pred")
            >>> pl.DataFrame({"pred": [0.9]}).select(ev.recalibration("isotonic").round(2)).item()
            0.92
        """
        return fitted_calibrator(self._data, method, model)[1]

    def calibrator(self, method: CalibrationMethod = "logistic", *, model: str | None = None) -> Calibrator:
        """How can the scores be turned into probabilities that mean what they say?

        It is fitted on all of a model's rows, whatever `by` and `slices` are. It takes raw scores, ratings and
        decisions too. Judge it on other rows, because any recalibration looks good on its own.

        Args:
            method: `"logistic"` fits an intercept and a slope (Platt scaling); it keeps the order, and suits small
                samples. `"smooth"` is the smooth calibration curve, which need not rise everywhere. Both map a
                probability of exactly 0 or 1 to the share of positives that it had. `"isotonic"` joins rising steps by
                straight lines, as scikit-learn does; a step of one class gets half a row of the other, so that it
                promises no certainty. `"temperature"` is for `ff.classes`, and divides all logits by one number.
            model: Which model, if there are several.

        Returns:
            An `ff.Calibrator`, to call on scores or to keep as JSON.

        Examples:
            >>> ev = ff.evaluate(ff.example("spam"), label="is_spam", score="pred")
            >>> ev.calibrator("isotonic")([0.3, 0.9]).round(2).tolist()
            [0.23, 0.92]
        """
        return fitted_calibrator(self._data, method, model)[0]

    def gains_table(self, bins: int = 10) -> FrameT:
        """How do the positives fall into bands of the score? This is the decile table, and takes raw scores too.

        Args:
            bins: How many bands of equal size. Tied scores stay in one band, so there can be fewer.

        Returns:
            `band, score_from, score_to, rows, positives, rate, lower, upper, cumulative_share, cumulative_recall, lift,
            ks`, the riskiest band first.

        Examples:
            >>> ev = ff.evaluate(ff.example("income"), label="income_over_50k", score="p_hgb")
            >>> ff.show(ev.gains_table().select("band", "rows", "rate", "lower", "upper", "lift").head(2))
            band   rows                 rate   lift
               1  1,629  0.927 (0.913–0.939)  3.826
               2  1,628  0.641 (0.618–0.664)  2.647
        """
        return cast(FrameT, gains_table(self._data, bins))

    def top_label(self) -> Evaluation[FrameT]:
        """Can the model's confidence in its answer be believed? This works for two classes too.

        Returns:
            A binary `Evaluation` with the same keys. Its label is whether the predicted class is right, and its score
            is that class's probability. In its sweep, `flag_rate` is the share of rows that are answered, and
            `precision` is the accuracy of those answers.

        Examples:
            >>> ev = ff.evaluate(ff.example("digits"), label="digit", score=ff.classes("p_logistic"))
            >>> ff.show(ev.top_label().sweep([0.99], metrics=["flag_rate", "precision"]))
            model       threshold     tp  fp   fn   tn  flag_rate  precision
            p_logistic       0.99  1,447  26  203  121      0.820      0.982
        """
        return Evaluation(top_label_of(self._data))

    def leaderboard(self, metric: MetricLike | None = None) -> FrameT:
        """Which of many models may be the best?

        Args:
            metric: What to rank by; by default ROC AUC, or accuracy for hard decisions and with `abstain="wrong"`.

        Returns:
            `metric, estimate, lower, upper, rank, behind, behind_lower, behind_upper, may_be_best, note`, the best
            first. `behind` is the distance from the best other model, and is positive for a worse one. Its bounds hold
            for all models at once. Those that `may_be_best` include the truly best with probability `level`.

        Examples:
            >>> ev = ff.evaluate(ff.example("income"), label="income_over_50k", score=["p_logistic", "p_hgb"])
            >>> ff.show(ev.leaderboard("roc_auc"))
            model       metric              estimate  rank                    behind  may_be_best
            p_hgb       roc_auc  0.928 (0.924–0.932)     1  -0.018 (-0.020 to 0.000)  true
            p_logistic  roc_auc  0.910 (0.906–0.915)     2  +0.018 (0.000 to +0.020)  false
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
        """How many rows does the next study need, if they are like these?

        Give either `width` or `difference`. With clusters it plans for more clusters, and with classes for each class
        and each average. It refuses `ece` and `ici`, which noise lifts, and top-k metrics with a fixed `k`.

        Args:
            metrics: One metric or a list. Each is a name, such as `"recall"` or `"fbeta(beta=2)"`, or an `ff.Metric`.
                By default, the usual ones that suit the scores.
            width: What `upper - lower` should be, on average.
            difference: The difference from the first model that `compare` should find.
            power: The chance with which it should find that difference.

        Returns:
            `metric, rows, positives, note`. The answer rests on this sample, and `note` gives its likely range.

        Examples:
            >>> ev = ff.evaluate(ff.example("spam"), label="is_spam", score="pred")
            >>> ev.sample_size("recall", width=0.02).select("rows", "positives").row(0)
            (23795, 9376)
        """
        if (width is None) == (difference is None):
            raise refusal("Give either the {`width`} of an interval or the {`difference`} between two models.")
        if width is None:
            return cast(FrameT, power_table(self._data, metrics, difference, power))
        return cast(FrameT, sample_size_table(self._data, metrics, width))

    def decomposition(self) -> FrameT:
        """How much of the Brier score and the log loss would a recalibration remove?

        Returns:
            `metric, estimate, miscalibration, discrimination, uncertainty, note`, where `estimate` is `miscalibration -
            discrimination + uncertainty`. The parts come from an isotonic fit.

        Examples:
            >>> ev = ff.evaluate(ff.example("spam"), label="is_spam", score="pred")
            >>> ff.show(ev.decomposition().filter(metric="brier"))
            model  metric  estimate  miscalibration  discrimination  uncertainty
            pred   brier      0.148          0.0076           0.099        0.239
        """
        return cast(FrameT, decomposition_table(self._data))

    def top_k(
        self, k: float | Iterable[float] | None = None, *, share: float | Iterable[float] | None = None
    ) -> FrameT:
        """What do the highest scores catch?

        Args:
            k: How many rows to take, or several such numbers. With weights, it is in units of weight. Beyond the number
                of rows, all are taken.
            share: In place of `k`, the share of the rows to take.

        Returns:
            `k, threshold, tp, precision, recall, lift`. A tie at the cut counts in proportion.

        Examples:
            >>> ev = ff.evaluate(ff.example("spam"), label="is_spam", score="pred")
            >>> ff.show(ev.top_k(500))
            model    k           threshold   tp  precision  recall   lift
            pred   500  0.9358843952757673  470      0.940   0.259  2.386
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
        """Which threshold is the best that keeps my rules?

        Among equals it takes the highest. Without a goal, it takes the highest that keeps a rule such as `recall >=
        0.8`. If flagging nothing would break no rule, as with `fpr <= 0.01`, the goal is recall.

        Pass the result as `threshold=` to evaluate other data, with the same `inclusive`. A threshold that was chosen
        without slices serves every segment; chosen with slices, each segment gets its own.

        Args:
            maximize: The threshold metric to make as large as possible.
            minimize: Or the one to make as small as possible.
            require: Rules on threshold metrics, or on the counts `tp`, `fp`, `fn`, `tn` and `flagged`.
            confident: Whether the rules must hold in the population with probability `level`, and not only in these
                rows. Such a rule cannot have a column as its price or `value`; the goal can.

        Returns:
            `feasible, threshold, tp, fp, fn, tn` and the metrics named. Where no threshold keeps the rules, `feasible`
            is false, the rest is null, and a warning says which rule could not be met and how near it came.

        Examples:
            >>> ev = ff.evaluate(ff.example("spam"), label="is_spam", score="pred")
            >>> ff.show(ev.choose_threshold(maximize="recall", require="precision >= 0.9"))
            model  feasible           threshold     tp   fp   fn     tn  recall  precision
            pred   true      0.4924863031683635  1,046  116  767  2,672   0.577      0.900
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
        """Is one model better than another, on the same rows?

        Args:
            metrics: One metric or a list. Each is a name, such as `"recall"` or `"fbeta(beta=2)"`, or an `ff.Metric`.
                By default, the usual ones that suit the scores. Those without an analytic interval are bootstrapped.
            reference: The model that the others are compared with; by default the first.
            interval: `"analytic"`; `"bootstrap"`; or `"textbook"`, the published method without any allowance, for a
                paper.
            resamples: How many resamples the bootstrap draws.
            seed: The seed of the bootstrap.

        Returns:
            `reference, metric, difference, lower, upper, std_error, p_value, note`. The difference is the model's value
            minus the reference's. The two-sided p-value agrees with the interval.

        Examples:
            >>> ev = ff.evaluate(ff.example("income"), label="income_over_50k", score=["p_logistic", "p_hgb"])
            >>> ff.show(ev.compare("roc_auc"))
            model  reference   metric                  difference  std_error  p_value
            p_hgb  p_logistic  roc_auc  +0.018 (+0.015 to +0.020)     0.0012  < 0.001
        """
        return cast(FrameT, compare_table(self._data, metrics, reference, Method.of(interval, resamples, seed)))

    def gaps(
        self,
        metrics: Metrics | None = None,
        *,
        reference: Mapping[Any, object] | Literal["highest"] | None = None,
        contrast: Literal["difference", "ratio"] = "difference",
    ) -> FrameT:
        """Does a segment get other results than the rest? This needs `slices`.

        Args:
            metrics: One metric or a list. Each is a name, such as `"recall"` or `"fbeta(beta=2)"`, or an `ff.Metric`.
                By default, the usual ones that suit the scores.
            reference: What each segment is set against. By default that is the rest of its slice. A mapping such as
                `{"sex": "Male"}` names a segment. `"highest"` takes each metric's highest segment, which then has no
                row; that is never `(missing)`, or one with under 30 rows or under 10 that bear on the metric.
            contrast: Whether `lower` and `upper` bound the difference or the ratio.

        Returns:
            `metric, estimate, reference, reference_estimate, difference, lower, upper, ratio, p_value, p_adjusted,
            note`. `p_adjusted` is Benjamini and Hochberg's, over all slices and metrics of one model and `by` group.

        Examples:
            >>> ev = ff.evaluate(ff.example("income"), label="income_over_50k", score="p_hgb", slices="sex")
            >>> ff.show(ev.gaps("recall").select("segment", "estimate", "difference", "lower", "upper", "p_adjusted"))
            segment  estimate                 difference  p_adjusted
            Female      0.569  -0.099 (-0.142 to -0.057)     < 0.001
            Male        0.668  +0.099 (+0.057 to +0.142)     < 0.001
        """
        return cast(FrameT, gaps_table(self._data, metrics, reference, contrast))

    def fairness(self, *, min_rows: int = 30) -> FrameT:
        """How wide is the widest gap within each slice, by the usual criteria of fairness?

        Demographic parity is about the flag rate, equal opportunity about recall, and predictive parity about
        precision. Equalized odds takes the wider gap of recall and the false positive rate, and the smaller of their
        ratios, as fairlearn does. `(missing)` can be the lowest segment, but never the highest.

        Args:
            min_rows: A smaller segment is left out and named in `note`. So is one whose rate is undefined.

        Returns:
            `criterion, difference, lower, upper, ratio, lowest, highest, note`. The interval holds for all pairs of
            segments at once, since chance inflates the widest gap among many.

        Examples:
            >>> ev = ff.evaluate(ff.example("income"), label="income_over_50k", score="p_hgb", slices="sex")
            >>> ff.show(ev.fairness().select("criterion", "difference", "lower", "upper", "lowest").head(2))
            criterion                          difference  lowest
            demographic_parity  +0.183 (+0.172 to +0.194)  Female
            equal_opportunity   +0.099 (+0.057 to +0.142)  Female
        """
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
        """Where is the model wrong? Searches the segments of some columns, and of their crossings.

        A high loss may only mean that a segment is hard. So the search asks where the model under-predicts,
        over-predicts or ranks worse than it does elsewhere. For a fault that all rows share, see `calibration`.

        A column with over 50 values in a `by` group is banded, unless it is also in `slices`. Numbers get five quantile
        bands, and a value in a fifth of the rows gets its own. Dates get the shortest calendar period that makes at
        most twelve. Ids are passed over with a warning: whole numbers that never repeat or are named like `user_id`,
        and text with no value in `min_rows` rows.

        Args:
            columns: Names, expressions or a selector. A tally has only its `by` and slice columns.
            metric: With one, a segment is reported when that metric is worse there, also if it is merely hard. Hard
                decisions are searched by `error_rate` by default. A segment whose interval cannot be trusted is named
                in a warning instead.
            depth: How many columns to cross.
            min_rows: The smallest segment to test.
            fdr: The false discovery rate to hold.

        Returns:
            `slice, segment, rows, finding, metric, estimate, reference_estimate, p_adjusted`, the most significant
            first. The reference is all other rows.

        Examples:
            >>> ev = ff.evaluate(ff.example("income"), label="income_over_50k", score="p_logistic")
            >>> ff.show(ev.weak_slices(["sex", "age"]).select("slice", "segment", "rows", "finding").head(1))
            slice  segment       rows  finding
            age    Q1 [17, 26)  3,178  over-predicts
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
        """Does every model, group and segment keep my rules?

        `recall >= 0.8` bounds a metric, or one of the counts `tp`, `fp`, `fn`, `tn` and `flagged`; with folds, a count
        is the total. `change(roc_auc) >= -0.005` bounds the paired difference from the baseline. `gap(recall) <= 0.1`
        and `ratio(flag_rate) >= 0.8` set each segment against the best-served one of its slice, which is the highest
        unless lower is better. `rows >= 500` and `positives >= 50` bound the size of a group. `psi <= 0.1` bounds the
        drift of the score from the first `by` group.

        A verdict is `undecided` where the metric is undefined, where dropped rows bias it, where it would pass on other
        groups' labels, and where a tally's pooling could change it. With `confident`, it also is where the interval
        straddles the bound or cannot be trusted, and where noise could explain a breach by `psi`. An infinite metric is
        judged by its finite bound. Verdicts are not adjusted for their number.

        Args:
            rules: One rule or a list. A rule is text, which is parsed and never run, or a tuple such as `(ff.recall,
                ">=", 0.8)`.
            confident: Whether the whole two-sided interval must agree, and not only the estimate.
            reference: As `baseline`, and every rule on a metric then bounds the difference from that model.
            baseline: The model that `change(...)` starts from, which is not judged itself. By default it is the first;
                long data must name it.
            min_rows: A smaller group is skipped, and is no reference for others.

        Returns:
            `rule, estimate, lower, upper, verdict, note`. The verdict is `pass`, `fail`, `undecided` or `skipped`.

        Examples:
            >>> ev = ff.evaluate(ff.example("spam"), label="is_spam", score="pred")
            >>> ff.show(ev.check(["roc_auc >= 0.8", "precision >= 0.9"], confident=True))
            model  rule                         estimate  verdict
            pred   roc_auc >= 0.8    0.823 (0.810–0.835)  pass
            pred   precision >= 0.9  0.901 (0.883–0.917)  undecided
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
        """May it ship? This is `check` as an assertion, for a test or a pipeline.

        Args:
            rules: One rule or a list. A rule is text, which is parsed and never run, or a tuple such as `(ff.recall,
                ">=", 0.8)`.
            confident: Whether the whole two-sided interval must agree, and not only the estimate.
            reference: As `baseline`, and every rule on a metric then bounds the difference from that model.
            baseline: The model that `change(...)` starts from, which is not judged itself. By default it is the first;
                long data must name it.
            min_rows: A smaller group is skipped, and is no reference for others.

        Returns:
            The table of `check`, collected.

        Raises:
            AssertionError: If a verdict is `fail` or `undecided`, or a rule was skipped everywhere. It lists the worst
                twenty.

        Examples:
            >>> ev = ff.evaluate(ff.example("spam"), label="is_spam", score="pred")
            >>> ev.require("roc_auc >= 0.8")["verdict"].to_list()
            ['pass']
        """
        __tracebackhide__ = True
        return require_rules(self._data, rules, confident, reference, baseline, min_rows)

    def drift(
        self, columns: Column | Sequence[Column] = (), *, reference: pl.Expr | None = None, bins: int = 10
    ) -> FrameT:
        """Have the scores or the inputs moved? This needs `by`, and no label.

        Numbers are binned at the reference's quantiles, and a value that fills a bin gets it to itself. Null is a bin,
        and so is each of the 100 commonest categories. A segment is set against the same segment.

        Args:
            columns: Further columns to test. The score always comes first, as `(score)`.
            reference: A condition on the `by` columns. The groups that meet it are pooled as the reference. By default
                that is the first group in time.
            bins: How many bins a number gets.

        Returns:
            `column, psi, noise_floor, p_value, p_adjusted, note` for each `by` group outside the reference. `psi` is
            the population stability index, and `noise_floor` its mean when nothing has moved. The test is chi-squared,
            with Rao and Scott's correction for clusters. `p_adjusted` covers all of a model's rows.

        Examples:
            >>> rows = ff.example("income").with_columns(week=pl.int_range(pl.len()) % 12 + 1)
            >>> broken = pl.col("p_hgb") / pl.when(pl.col("week") >= 9, sex="Female").then(4).otherwise(1)
            >>> ev = ff.evaluate(rows, label="income_over_50k", score={"p": broken}, by="week", slices="sex")
            >>> ff.show(ev.drift().filter(week=12).select("segment", "column", "psi", "noise_floor", "p_adjusted"))
            segment  column     psi  noise_floor  p_adjusted
            all      (score)  0.060        0.013     < 0.001
            Female   (score)  0.786        0.040     < 0.001
            Male     (score)  0.013        0.020        0.80
        """
        return cast(FrameT, drift_table(self._data, columns, reference, bins))

    def changes(self, metrics: Metrics | None = None, *, over: str | None = None, fdr: float = 0.05) -> FrameT:
        """Did a metric shift for good, and when?

        A step gives one row, a slide one or several, and a bad spell one for its start and one for its end. One bad
        period in the past gives none: it counts as the usual variation. A period is passed over where the metric has no
        interval, borrows other periods' labels or is biased by dropped rows. A warning names those that no metric could
        use.

        Args:
            metrics: One metric or a list. Each is a name, such as `"recall"` or `"fbeta(beta=2)"`, or an `ff.Metric`.
                By default, the usual ones that suit the scores. `flag_rate` needs no label.
            over: The `by` column that tells the time, if there are several.
            fdr: The false discovery rate to hold, over all metrics and segments of one model.

        Returns:
            `metric, since, before, after, difference, lower, upper, p_adjusted`. `since` is a shift's first period.
            `before` and `after` are the means up to the neighbouring shifts. The interval does not allow for the
            search, so a shift that is barely found is overstated.

        Examples:
            >>> rows = ff.example("income").with_columns(week=pl.int_range(pl.len()) % 12 + 1)
            >>> broken = pl.col("p_hgb") / pl.when(pl.col("week") >= 9, sex="Female").then(4).otherwise(1)
            >>> ev = ff.evaluate(rows, label="income_over_50k", score={"p": broken}, by="week", slices="sex")
            >>> ff.show(ev.changes("recall").select("segment", "metric", "since", "before", "after"))
            segment  metric  since  before  after
            Female   recall      9   0.578  0.000
        """
        return cast(FrameT, changes_table(self._data, metrics, over, fdr))

    def explain(self, metric: MetricLike, *, reference: pl.Expr | None = None) -> FrameT:
        """Which segments made a metric move? This needs `by` and `slices`.

        It is Kitagawa's decomposition, and has no intervals, so ask `changes` first whether there is anything to
        explain. With classes, each class and each average has its own parts.

        Args:
            metric: A rate or a loss, which includes `f1` and `cost`.
            reference: A condition on the `by` columns. The groups that meet it are pooled as the reference. By default
                that is the first group in time.

        Returns:
            `metric, mix, within, note`. `mix` is what a segment adds to the change by growing or shrinking, and
            `within` what it adds by doing better or worse. Over one slice, they add up to the change in the whole.

        Examples:
            >>> rows = ff.example("income").with_columns(week=pl.int_range(pl.len()) % 12 + 1)
            >>> broken = pl.col("p_hgb") / pl.when(pl.col("week") >= 9, sex="Female").then(4).otherwise(1)
            >>> ev = ff.evaluate(rows, label="income_over_50k", score={"p": broken}, by="week", slices="sex")
            >>> ff.show(ev.explain("recall", reference=pl.col("week") < 9).filter(week=12))
            model  week  slice  segment  metric      mix  within
            p      12    sex    Female   recall  0.00076  -0.084
            p      12    sex    Male     recall  0.00013   0.039
        """
        return cast(FrameT, explain_table(self._data, metric, reference))

    @property
    def plot(self) -> Plots:
        """Altair charts, such as `ev.plot.roc()` and `ev.plot.calibration()`. `help(ev.plot)` lists them."""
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
    ) -> Report:
        """What is wrong with the model, and where? Builds one page that opens with its findings in plain words.

        Args:
            path: A file to write, ending in .html, or in .md for Markdown.
            title: The heading.
            metrics: Those to show. Models are ranked by the first for which higher or lower is better: by default ROC
                AUC, and F1 where one gives hard decisions.
            rules: Judged as by `check`, on the estimates, in every group and segment.
            reference: As `baseline`, and every rule on a metric then bounds the difference from that model.
            against: For an audit, maps a slice to the segment that its others are set against. The false positive rate
                then takes the place of specificity, and each flag rate is also set against the highest.
            baseline: The model that the others are compared with. To trail it is a fault, unless a rule says by how
                much a model may.
            min_rows: Rules skip a smaller group.
            focus: With classes, the one to show against the rest; by default the worst.
            time: The `by` columns that tell the time. By default, those that hold dates, weeks or months, or have a
                unit of time as a word of their name.
            centres: The `by` columns that name centres, such as hospitals. By default, all others.
            min_cell: No count, step or plotted point rests on fewer rows. 1 shows everything.

        Returns:
            An `ff.Report`, which shows itself in a notebook. The same rows give the same bytes.

        Examples:
            >>> ev = ff.evaluate(ff.example("spam"), label="is_spam", score="pred")
            >>> print(ev.report(title="Spam").markdown.splitlines()[0])
            ## Spam
        """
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


def _method(interval: Interval, resamples: int, seed: int) -> Method | None:
    choice("interval", interval, ("analytic", "bootstrap", "textbook", None))
    asked = Method.of(interval or "analytic", resamples, seed)
    return None if interval is None else ANALYTIC if interval == "analytic" else asked


def worded(evaluation: Evaluation[FrameT], wording: Wording) -> Evaluation[FrameT]:
    """The same evaluation, with its notes in other words."""
    return Evaluation(replace(evaluation._data, spec=replace(evaluation._data.spec, wording=wording)))
