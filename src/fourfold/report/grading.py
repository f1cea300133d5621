"""From a table of metrics to a result for each row: a fault, sound, or too little to tell."""

from collections.abc import Callable, Sequence
from typing import Any

import polars as pl

from fourfold.display.numbers import percent
from fourfold.display.text import visible
from fourfold.inference.notes import has_kind, has_note
from fourfold.inputs.stacking import AVERAGES
from fourfold.report.brief import TOP_LABEL, Brief
from fourfold.report.tables import Row

LEVEL, SLOPE = "observed_expected", "calibration_slope"
CALIBRATION = (LEVEL, SLOPE)
# The share of a metric's worth whose loss is a fault. A check is sound if its interval rules out twice that.
# Other metrics move with the mix of cases even in a sound model, so a loss in them is only a difference.
IN_ONE_PLACE = {"recall": 0.4, "roc_auc": 0.2, "youden_j": 0.35, "accuracy": 0.2, SLOPE: 0.2, LEVEL: 0.15}
OVERALL = {SLOPE: 0.1, LEVEL: 0.05}
_DIFFERENCE = 0.3
IS_TRUSTED = pl.all_horizontal(pl.col("lower", "upper").is_not_null()) & ~has_note("doubtful", "biased", "borrowed")
_METRIC = pl.col("metric")


def why_untrusted(table: pl.DataFrame) -> str:
    """Empty if every row has an interval that can support a finding."""
    for notes in table.filter(~IS_TRUSTED)["note"].head(1).to_list():
        doubts = [each["text"] for each in notes or () if each["kind"] in ("doubtful", "biased") and each["text"]]
        is_borrowed = has_kind(notes, "borrowed")
        return (
            doubts[0]
            if doubts
            else "Some groups have too few labels of their own."
            if is_borrowed
            else "It has no interval."
        )
    return ""


def is_one_class(row: Row) -> bool:
    return row["class"] not in (None, TOP_LABEL, *AVERAGES)


def shows_faults(brief: Brief) -> pl.Expr:
    """The rows whose metric does not follow the share of positives, so that a loss in it is the model's fault."""
    of_decisions = pl.col("model").is_in([model for model in brief.models if brief.is_yes_or_no(model)])
    if brief.has_classes:
        is_average = pl.col("class").is_in(AVERAGES)
        return _METRIC.is_in([*CALIBRATION, "roc_auc"]) | (
            pl.when(is_average).then(pl.lit("accuracy")).otherwise(pl.lit("recall")) == _METRIC
        )
    return pl.when(of_decisions).then(_METRIC == "youden_j").otherwise(_METRIC.is_in([*CALIBRATION, "roc_auc"]))


def _signed(brief: Brief, column: str) -> pl.Expr:
    """The value on a scale whose zero is no skill, or for calibration as a ratio that should be 1."""
    value, share = pl.col(column), pl.col("share")
    sign = _METRIC.replace_strict({name: brief.sign(name) or 1 for name in brief.named}, return_dtype=pl.Int64)
    # Where most rows are positive, it is the negatives that a wrong level misplaces.
    of_negatives = (1 - share) / (1 - share / value).clip(1e-9)
    return (
        pl.when((_METRIC == LEVEL) & (share > 0.5) & (share < 1))
        .then(1 / of_negatives)
        .when(_METRIC.is_in(CALIBRATION))
        .then(value)
        .when(_METRIC == "roc_auc")
        .then(2 * value - 1)
        .otherwise(sign * value)
    )


def worth(brief: Brief, column: str) -> pl.Expr:
    """Higher is better, and a calibration metric is worth 1 at its best. The table needs the `share` of positives."""
    value = _signed(brief, column)
    return pl.when(_METRIC.is_in(CALIBRATION) & (value > 1)).then(1 / value).otherwise(value)


def loss(before: pl.Expr, after: pl.Expr) -> pl.Expr:
    """As a share of the worth, up to 1."""
    return ((before - after) / pl.max_horizontal(before.abs(), after.abs(), 1e-12)).clip(upper_bound=1)


def _ends(brief: Brief) -> dict[str, pl.Expr]:
    ends = worth(brief, "lower"), worth(brief, "upper")
    is_ideal = _METRIC.is_in(CALIBRATION) & pl.lit(1.0).is_between("lower", "upper")
    return {
        "at_worst": pl.min_horizontal(ends),
        "at_best": pl.when(is_ideal).then(1.0).otherwise(pl.max_horizontal(ends)),
    }


def graded(
    brief: Brief,
    table: pl.DataFrame,
    usual: pl.Expr,
    notable: pl.Expr,
    again: Callable[[pl.DataFrame, int], pl.DataFrame],
) -> pl.DataFrame:
    """With each row's `result`, and its `loss` from the `usual` worth. A fault is a `notable` loss that is also sure.

    `again` gives at least these rows, with intervals that hold for so many tests at once.
    """
    table = table.with_columns(worth=worth(brief, "estimate"), is_trusted=IS_TRUSTED, **_ends(brief))
    table = table.with_columns(usual=usual, notable=notable.fill_null(_DIFFERENCE))
    table = table.with_columns(loss=loss(pl.col("usual"), pl.col("worth")))
    is_suspect = pl.col("is_trusted") & (pl.col("loss") >= pl.col("notable")) & (pl.col("at_best") < pl.col("usual"))
    is_sure = pl.lit(False)
    if (suspects := table.filter(is_suspect)).height:
        keys = table.columns[: table.columns.index("metric") + 1]
        strict = again(suspects, table.height // len(brief.models))
        strict = strict.select(*keys, surely_under=pl.when(IS_TRUSTED).then(_ends(brief)["at_best"]))
        table = table.join(strict, keys, "left", nulls_equal=True, maintain_order="left")
        is_sure = pl.col("surely_under") < pl.col("usual")
    is_ruled_out = pl.col("is_trusted") & (loss(pl.col("usual"), pl.col("at_worst")) < 2 * pl.col("notable"))
    result = pl.when(is_suspect & is_sure).then(pl.lit("fault")).when(is_ruled_out & ~is_suspect).then(pl.lit("sound"))
    return table.with_columns(result=result.otherwise(pl.lit("unknown")), is_suspect=is_suspect.fill_null(False))


def diagnosis(brief: Brief, faults: Sequence[Row]) -> Row:
    """Of the faults that one cause brings, the one that names it best. Each has its `metric`, `class` and `loss`."""
    hit = {row["class"] for row in faults if is_one_class(row) and row["metric"] not in CALIBRATION}
    is_widespread = len(hit) > max(len(brief.classes) / 2, 2)

    def order(row: Row) -> tuple[Any, ...]:
        metric, is_skill = row["metric"], row["is_fault"] and row["metric"] not in CALIBRATION
        is_large = row["is_fault"] and row["loss"] >= IN_ONE_PLACE[metric]
        is_apt = is_large and is_skill and (is_one_class(row) != is_widespread or not hit)
        return not is_apt, not is_large, not row["is_fault"], is_apt and metric != "recall", -row["loss"]

    return min(faults, key=order)


def miscalibration(faults: Sequence[Row]) -> str:
    """Completes "The model ...", from the faults in the level and the slope of one class."""
    found, name = {row["metric"]: row["estimate"] for row in faults}, faults[0]["class"]
    if name == TOP_LABEL:
        return (
            "is too sure of its answers"
            if found.get(LEVEL, found.get(SLOPE, 0)) < 1
            else "is not sure enough of its answers"
        )
    words = ["too low" if found[LEVEL] > 1 else "too high"] if LEVEL in found else []
    if SLOPE in found:
        shape = (
            "back to front" if found[SLOPE] < 0 else "too extreme" if found[SLOPE] < 1 else "too close to the average"
        )
        words = [shape, *words * (found[SLOPE] >= 0)]
    of_class = "" if name is None else f"of class {visible(name)} "
    return f"gives probabilities {of_class}that are {', and on average '.join(words)}"


def example(bins: pl.DataFrame, name: str | None, least: int) -> str:
    """The bin that is most surely wrong, in a reader's units."""
    beyond = pl.max_horizontal(pl.col("lower") - pl.col("predicted"), pl.col("predicted") - pl.col("upper"))
    outcome = {None: "are positive", TOP_LABEL: "are right"}.get(name, "are of that class")
    return "".join(
        f"Where it says {percent(row['predicted'], 0)}, {percent(row['observed'], 0)} {outcome}."
        for row in bins.filter(pl.col("rows") >= least).sort(beyond.round(9), maintain_order=True).tail(1).to_dicts()
    )
