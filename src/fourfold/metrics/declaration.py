"""A metric is declared once. Its expression, table rows, interval and documentation all come from that value."""

import inspect
import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import update_wrapper
from typing import Any, Generic, Literal, ParamSpec, Self, TypeAlias, TypedDict

import polars as pl

from fourfold.data.sample import Floats, Mask
from fourfold.errors import PYTHON, InputError, Message, Wording, say, suggestion
from fourfold.inputs.arrays import Array, is_array, tabled
from fourfold.inputs.columns import Column, as_expr, name_of
from fourfold.inputs.options import Missing, is_many, is_number
from fourfold.inputs.rules import Positive
from fourfold.inputs.scoring import Direction, Scale, Scoring
from fourfold.metrics.documentation import help_for

P = ParamSpec("P")
Family: TypeAlias = Literal["threshold", "ranking", "loss", "calibration"]
Needs: TypeAlias = Literal["label", "decision", "priced decision", "score", "probability", "answers", "class scores"]


class Options(TypedDict, total=False):
    """The options of every metric."""

    positive: Positive | None
    weight: Column | None
    missing: Missing
    direction: Direction


class LossOptions(Options, total=False):
    """The options of every loss and calibration metric."""

    scale: Scale


class ThresholdOptions(LossOptions, total=False):
    """The options of every threshold metric."""

    threshold: float | Column | None
    inclusive: bool
    value: Column | None


class TopOptions(Options, total=False):
    """The options of every top-k metric."""

    value: Column | None


_SHARED_DEFAULTS = {
    "positive": None,
    "weight": None,
    "missing": "raise",
    "scale": "probability",
    "threshold": None,
    "inclusive": True,
    "direction": "higher",
    "value": None,
}


@dataclass(frozen=True, eq=False)
class Definition:
    formula: Callable[..., Any]
    family: Family
    needs: Needs
    express: Callable[["Metric[...]", Column, Column], pl.Expr]
    compute: Callable[["Metric[...]", pl.DataFrame], float | None]
    best: float | None
    bounds: tuple[float, float]
    # For each option of the formula's own, a function that raises if its value is bad, and else returns it.
    checks: Mapping[str, Callable[[str, Any], object]] = field(default_factory=dict)
    # The formula uses only + - * /, and so works on arrays too. For a few counts, that is many times quicker.
    is_arithmetic: bool = False
    # False if it can be had from the scores alone.
    reads_label: bool = True
    # From the prevalence and the options; without it, the formula is applied to a model with no skill.
    no_skill: Callable[..., Any] | None = None
    # Each row's influence, for the families that cannot derive it from the formula.
    influence: Callable[..., Any] | None = None
    # Options that may be columns. The metric is then the mean of the formula over single rows.
    prices: tuple[str, ...] = ()
    # From the options, the bounds when they depend on those.
    narrowed: Callable[..., tuple[float, float]] | None = None
    # From what the formula receives: which rows deserve a note, and its text.
    caveat: Callable[..., tuple[pl.Expr, str]] | None = None
    # Likewise from a sample, for a calibration metric: which groups deserve each note.
    remarks: Callable[..., list[tuple[Mask, Message]]] | None = None
    # The metric is the share of pairs in the right order, stretched to its bounds.
    counts_pairs: bool = False
    # From the effective positives and negatives, the weight of a row and the options: how many independent trials
    # stand behind an estimate at either end of the range.
    trials: Callable[..., Floats] | None = None
    # From the steps, a normal deviate and the options: how far the metric would fall, and rise, if its threshold
    # crossed a tie that the sample cannot place on either side of it.
    jumps: Callable[..., tuple[pl.Expr, pl.Expr]] | None = None
    # The metric is the best of one rate among the thresholds that keep another within a limit. The limit, or the
    # rate, depends on the "prevalence"; or on the "classes" each by itself.
    constrained_by: Literal["prevalence", "classes"] | None = None
    # The best of many thresholds gives chance so many tries at lifting it; the more, the flatter the limited rate.
    tries: float = 2
    # The metric takes `k` or `share`, and with `value` reads that of these rows.
    top_of: Literal["positives", "rows"] | None = None
    # The metric is 1 less this loss over that of the best constant.
    skill_in: "Metric[...] | None" = None
    # The metric is the weight of the positives, divided by what this gives for a sample.
    divisor: Callable[..., Floats] | None = None
    # The metric is the largest of its values at all thresholds.
    is_maximum: bool = False
    # From the labels and scores of one unweighted group: the same value, without building the steps.
    shortcut: Callable[[pl.Series, pl.Series], float | None] | None = None
    # Whether `influence` also takes `removed`, the weight of a negative that the jackknife leaves out.
    has_jackknife: bool = False
    # From a sample and the options: the `Noise` that lifts the estimate.
    noise: Callable[..., Any] | None = None

    @property
    def is_derived(self) -> bool:
        """Whether its formula reads a score that is first derived from the model's. Only an evaluation can do that."""
        return self.needs in ("answers", "class scores")

    @property
    def has_influence(self) -> bool:
        """Whether it has an analytic interval."""
        return self.family in ("threshold", "loss") or bool(self.influence or self.skill_in)

    def __post_init__(self) -> None:
        low, high = self.bounds
        if not (is_number(low) and is_number(high) and low < high):
            raise InputError(f"`bounds` must be the least and the greatest value, in that order, not {self.bounds!r}.")
        if self.best is not None and not (is_number(self.best) and low <= self.best <= high):
            raise InputError(f"`best` must be a number within the bounds {self.bounds!r}, not {self.best!r}.")


def _options_for(definition: Definition) -> frozenset[str]:
    if definition.is_derived:
        return frozenset()
    if definition.needs == "score":
        return (TopOptions if definition.top_of else Options).__optional_keys__
    return (ThresholdOptions if definition.family == "threshold" else LossOptions).__optional_keys__


class Metric(Generic[P]):
    """A metric: call it for a Polars expression, or list it in an evaluation's methods.

    >>> f2 = ff.fbeta.with_options(beta=2)
    >>> f2.name, f2.alias("f2").name
    ('fbeta(beta=2)', 'f2')
    """

    def __init__(self, definition: Definition, options: Mapping[str, Any] | None = None, alias: str | None = None):
        self._definition, self._options, self._alias = definition, dict(options or {}), alias
        update_wrapper(self, definition.formula)
        given = list(inspect.signature(definition.formula).parameters.values())[1:]
        own = [each.replace(kind=each.KEYWORD_ONLY) for each in given if each.kind is not each.VAR_KEYWORD]
        self._own = {each.name: each.default for each in own}
        if taken := [name for name in self._own if name in {"label", "score", *_SHARED_DEFAULTS}]:
            raise InputError(f"A formula cannot have an option named {taken[0]!r}, as metrics already do. Rename it.")
        self._shared = [name for name in _SHARED_DEFAULTS if name in _options_for(definition)]
        parameter = inspect.Parameter
        self.__signature__ = inspect.Signature(
            [parameter(name, parameter.POSITIONAL_OR_KEYWORD) for name in ("label", "score")]
            + own
            + [parameter(name, parameter.KEYWORD_ONLY, default=_SHARED_DEFAULTS[name]) for name in self._shared],
            return_annotation=pl.Expr,
        )
        if str(self.__module__).startswith("fourfold.metrics."):
            self.__doc__ = help_for(definition.formula, tuple(self.__signature__.parameters), not definition.is_derived)

    def __call__(self, label: Column, score: Column, *args: P.args, **options: P.kwargs) -> pl.Expr:
        if not isinstance(label, str | pl.Expr) and not isinstance(score, str | pl.Expr):
            call = (
                f"ff.{self.name}" if self.name.isidentifier() and self.__module__.startswith("fourfold.") else "metric"
            )
            raise InputError(
                f"{self.name} takes column names or Polars expressions, not {type(label).__name__}. For arrays call "
                f"{call}.compute(label, score); for scikit-learn's `scoring`, pass ff.scorer({call})."
            )
        self._require_plain()
        applied = self.with_options(*args, **options) if args or options else self
        warn_of_fraction(depth_of(applied), applied._options.get("weight") is not None)
        return self._definition.express(applied, label, score).alias(self.name)

    def compute(self, label: Array, score: Array, **options: Any) -> float | None:
        """What is the metric of these two arrays?

        Args:
            label: The true classes, as a list, an array or a Series.
            score: The scores, likewise.
            **options: The metric's options. One that takes a column takes an array here.

        Returns:
            One float, or None if the metric is undefined.

        Examples:
            >>> ff.recall.compute([1, 0, 1], [0.9, 0.8, 0.2], threshold=0.3)
            0.5
        """
        self._require_plain()
        columns = ("weight", *self._column_options)
        given = {name: value for name, value in options.items() if name in columns}
        arrays = {name: value for name, value in given.items() if is_array(value) or isinstance(value, str | pl.Expr)}
        table, names = tabled({"label": label, "score": score, **arrays}, several=())
        metric: Metric[...] = self
        applied = metric.with_options(**options | {name: names[name] for name in arrays}) if options else self
        warn_of_fraction(depth_of(applied), "weight" in arrays)
        return self._definition.compute(applied, table)

    def _require_plain(self) -> None:
        if self._definition.is_derived:
            raise InputError(f"{self.name} needs an evaluation, as in ff.evaluate(...).metrics({self.name!r}).")

    @property
    def _column_options(self) -> tuple[str, ...]:
        return "threshold", *self._definition.prices, *["value"] * ("value" in self._shared)

    def with_options(self, *args: P.args, **options: P.kwargs) -> "Metric[...]":
        """Fix some options, so that the metric can be listed in an evaluation's methods.

        Args:
            *args: Not allowed, since options are given by name.
            **options: Any of this metric's options.

        Returns:
            A new metric, which is named after them.

        Examples:
            >>> ff.cost.with_options(fp=1, fn="amount").name
            'cost(fp=1, fn=amount)'
        """
        if args:
            raise InputError(f"The options of {self.name} are given by name, as in threshold=0.3.")
        known = [*self._own, *self._shared]
        given = dict(options)
        for option, value in options.items():
            if option not in known:
                raise InputError(f"{self.name} has no option {option!r}. {suggestion(option, known)}")
            if option == "value" and option in self._shared and value is not None:
                as_expr(value, option)
            if option in self._definition.checks and not (value is None and self._own.get(option, 0) is None):
                checked = self._definition.checks[option](option, value)
                # An iterator can be read only once, and an array may change later.
                given[option] = checked if is_many(value) else value
        alias = self._alias and self._alias + self._shown(given)
        return Metric(self._definition, self._options | given, alias)

    def alias(self, name: str) -> "Metric[P]":
        """Rename the metric.

        Args:
            name: What its column or row is to be called.

        Returns:
            A new metric.

        Examples:
            >>> ff.fbeta.with_options(beta=2).alias("f2").name
            'f2'
        """
        if not isinstance(name, str) or not name:
            raise InputError(f"A metric's name must be text, not {name!r}.")
        return Metric(self._definition, self._options, name)

    @property
    def name(self) -> str:
        """The name of the metric's column or row."""
        return self._alias or self._definition.formula.__name__ + self._shown(self._options)

    def _shown(self, options: Mapping[str, Any]) -> str:
        shown = [
            f"{option}={_spelled(value) if isinstance(value, pl.Expr) else value}"
            for option in (*self._own, *self._shared)
            if (value := options.get(option)) is not None
        ]
        return f"({', '.join(shown)})" if shown else ""

    @property
    def best(self) -> float | None:
        """The value of a perfect model, or None when no value is better than another."""
        return self._definition.best

    @property
    def bounds(self) -> tuple[float, float]:
        """The least and the greatest possible value."""
        return self._definition.bounds

    def __get__(self, instance: object, owner: type | None = None) -> Self:
        # With this, help() and doctest treat a metric as a function.
        return self

    def __reduce__(self) -> str | tuple[Any, ...]:
        formula = self._definition.formula
        if formula.__module__ == "__main__":
            # A worker cannot import it by name. With this, pickle finds the formula and cloudpickle copies it.
            formula.__qualname__ = f"{formula.__name__}.__wrapped__"
            return Metric, (self._definition, self._options, self._alias)
        if not self._options and not self._alias:
            return formula.__qualname__
        return _restored, (getattr(inspect.getmodule(formula), formula.__name__), self._options, self._alias)

    def __repr__(self) -> str:
        return f"<metric {self.name}>"


def _spelled(option: pl.Expr) -> str:
    """Polars names a formula after its first column, which would lose a sign or a factor."""
    if option.meta.is_column() or not option.meta.undo_aliases().meta.eq(option):
        return name_of(option)
    text = re.sub(r'col\("(.*?)"\)\.negate\(\)', r"-\1", str(option))
    text = re.sub(r'col\("(.*?)"\)|dyn \w+: ', r"\1", text)
    return re.sub(r"(?<!\w)\(([^()]*)\)", r"\1", text).removeprefix("[").removesuffix("]")


def _restored(declared: Metric[...], options: Mapping[str, Any], alias: str | None) -> Metric[...]:
    return Metric(declared._definition, options, alias)


def definition_of(metric: Metric[...]) -> Definition:
    return metric._definition


def shared_options(metric: Metric[...]) -> dict[str, Any]:
    return {name: value for name, value in metric._options.items() if name not in metric._own}


def own_options(metric: Metric[...]) -> dict[str, Any]:
    """The options that go to the formula, with their defaults."""
    options = {name: metric._options.get(name, default) for name, default in metric._own.items()}
    if absent := [name for name, value in options.items() if value is inspect.Parameter.empty]:
        declared, example = metric._definition.formula.__name__, ", ".join(f"{name}=..." for name in absent)
        raise InputError(f"{metric.name} needs a value for each of its options: {declared}({example}).")
    if metric._definition.top_of and (options["k"] is None) == (options["share"] is None):
        declared = metric._definition.formula.__name__
        raise InputError(
            f"{metric.name} needs either a number of rows or a share of them: {declared}(k=100) or "
            f"{declared}(share=0.01)."
        )
    if value_column(metric) is not None and (priced := price_columns(metric)):
        raise InputError(
            f"{metric.name} has a column as its price `{next(iter(priced))}`, which already says what each row is "
            "worth. Leave out `value`."
        )
    return options


def depth_of(metric: Metric[...]) -> float | None:
    """The `k` of a top-k metric, if it has one."""
    return metric._options.get("k") if metric._definition.top_of else None


def warn_of_fraction(k: float | None, is_weighted: bool, wording: Wording = PYTHON) -> None:
    if k is not None and k < 1 and not is_weighted:
        template = "k={k:g} is less than one row. For the top {percent:g}% of the rows, give share={k:g} in its place."
        wording.warn(say(template, k=k, percent=100 * k))


def identity(metric: Metric[...]) -> str:
    """Equal for two metrics that compute the same, whatever their names. A built-in's is the same in every process."""
    definition, options = metric._definition, own_options(metric).values()
    formula = definition.formula
    declared = formula.__name__ if formula.__module__.startswith("fourfold.") else hash(definition)
    return f"{declared}{[float(value) if is_number(value) else value for value in options]}"


def column_options(metric: Metric[...]) -> dict[str, Column]:
    """The options that were given a column in place of a number."""
    names = metric._column_options
    return {name: value for name in names if isinstance(value := metric._options.get(name), str | pl.Expr)}


def option_column(option: str, column: Column) -> str:
    """The internal name of a column that was given as a metric's option."""
    return f"{option} column {column}" if isinstance(column, str) else f"{option} expression {id(column)}"


def price_columns(metric: Metric[...]) -> dict[str, pl.Expr]:
    columns, prices = column_options(metric).items(), metric._definition.prices
    return {option: pl.col(option_column(option, column)) for option, column in columns if option in prices}


def value_column(metric: Metric[...]) -> str | None:
    """The internal name of the column that says what each row is worth to it."""
    column = column_options(metric).get("value")
    return None if column is None else option_column("value", column)


def scoring_for(metric: Metric[...], scoring: Scoring) -> Scoring:
    """The sample's scoring, with the metric's own threshold if it has one."""
    threshold = metric._options.get("threshold")
    if isinstance(threshold, str | pl.Expr):
        threshold = pl.col(option_column("threshold", threshold))
    return scoring.at(threshold, metric._options.get("inclusive"))


def attainable(metric: Metric[...]) -> tuple[float, float]:
    narrowed = metric._definition.narrowed
    return narrowed(**own_options(metric)) if narrowed else metric.bounds


def higher_is_better(metric: Metric[...]) -> bool | None:
    """None when neither direction is: the metric has no best value, or one in the middle of its range."""
    low, high = metric.bounds
    if metric.best is None or (metric._definition.family == "calibration" and metric.best not in (low, high)):
        return None
    if metric.best in (low, high):
        return metric.best == high
    return metric.best > 0 if math.isinf(high) else None


def obstacle(metric: Metric[...], scoring: Scoring) -> Message | None:
    """Why the metric cannot be computed from such scores, if it cannot."""
    needs = metric._definition.needs
    if metric._definition.reads_label and not scoring.has_labels:
        return say("{} needs the true classes. Name their column in {`label`}.", metric.name)
    if needs == "class scores" and not scoring.has_rival_classes:
        return say(
            "{} needs a score for each of several classes that exclude one another. See {`ff.classes`}.", metric.name
        )
    if needs in ("score", "probability", "class scores") and scoring.is_decision:
        return say(
            "{} needs a numeric score. A Boolean score is a hard decision, with threshold metrics only.", metric.name
        )
    if needs in ("probability", "priced decision") and scoring.dtype == pl.Enum:
        return say("{} needs probabilities, and ratings only rank.", metric.name)
    if needs in ("probability", "priced decision") and scoring.scale == "raw":
        return say(
            '{} needs probabilities, which {scale="raw"} rules out. Use {scale="probability"} or "logit".', metric.name
        )
    if needs == "decision" and not scoring.can_flag and metric._options.get("threshold") is None:
        return say('{} needs a threshold, and {scale="raw"} has no default. Pass {`threshold=`}.', metric.name)
    return None


def reads_columns(metric: Metric[...]) -> bool:
    """Whether it reads a further column such as a price, which may say more of a row's class than its score does."""
    return bool(column_options(metric).keys() - {"threshold"})
