"""A quantity has one value. Whatever a table says of a metric is set against what `metrics` says."""

from collections.abc import Iterator

import polars as pl

from tests.laws.modes import Design
from tests.laws.tables import outcome

NAMES = ["recall", "precision", "flag_rate", "fpr", "tpr", "roc_auc", "average_precision", "brier", "log_loss"]
NAMES += ["observed_expected", "net_benefit", "lift", "accuracy", "calibration_slope", "ici", "ece", "f1", "ks"]
KEYS = ("model", "class", "week", "slice", "segment")
# A pair of models is measured on the rows that both answer, and a curve always on the rows that have a score.
_ON_OTHER_ROWS = {
    "exclude": {"compare"},
    "wrong": {"compare", "roc_curve", "pr_curve", "gain_curve", "decision_curve", "sweep"},
}
TP, FP, FN, TN = map(pl.col, ("tp", "fp", "fn", "tn"))


def _area(strips: pl.Expr) -> pl.Expr:
    """A curve that withholds a point has no area. No strip ends at the first point."""
    return pl.when(strips.null_count() == 1, pl.len() > 1).then(strips.sum())


def _claims(name: str, table: pl.DataFrame, threshold: float) -> Iterator[pl.DataFrame]:
    """Frames of keys, `metric` and `value`. A table's columns tell what it claims."""
    keys, columns = [key for key in KEYS if key in table.columns], set(table.columns)
    if "rule" in columns:
        table, columns = table.with_columns(metric=pl.col("rule").str.extract(r"^(\w+) ")), {*columns, "metric"}
    if {"metric", "estimate"} <= columns:
        yield table.select(*keys, "metric", value="estimate")
    if {"actual", "predicted", "count"} <= columns:
        found = pl.col("count").filter(pl.col("actual") == pl.col("predicted")).sum() / pl.col("count").sum()
        found = pl.when(~pl.col("count").has_nulls()).then(found)
        recalls = table.group_by(*keys, "actual").agg(value=found).with_columns(metric=pl.lit("recall"))
        is_binary = "positive" in table["actual"]
        yield recalls.filter(actual="positive").drop("actual") if is_binary else recalls.rename({"actual": "class"})
    if {"fpr", "tpr"} <= columns:
        area = _area(pl.col("fpr").diff() * (pl.col("tpr") + pl.col("tpr").shift()) / 2)
        yield table.group_by(keys).agg(value=area).with_columns(metric=pl.lit("roc_auc"))
    if name == "pr_curve":
        area = _area(pl.col("recall").diff() * pl.col("precision"))
        yield table.group_by(keys).agg(value=area).with_columns(metric=pl.lit("average_precision"))
    if "threshold" in columns and "k" not in columns:
        at_threshold = table if name == "confusion" else table.filter(threshold=threshold)
        if "tp" in columns:
            at_threshold = at_threshold.with_columns(recall=TP / (TP + FN), fpr=FP / (FP + TN))
        named = [column for column in at_threshold.columns if column in NAMES]
        yield at_threshold.unpivot(named, index=keys, variable_name="metric")


def _differences(table: pl.DataFrame, known: pl.DataFrame) -> pl.DataFrame:
    """Each model's value, as the reference's and the difference."""
    keys = [*(key for key in KEYS if key in table.columns), "metric"]
    both = table.join(known.rename({"model": "reference"}), ["reference", *keys[1:]])
    return both.select(*keys, value=pl.col("known") + pl.col("difference"))


def contradictions(design: Design, results: dict, tolerance: float = 1e-6) -> list[str]:
    """Other tables pool the folds, and so are held to the metrics of the pooled rows."""
    settings, found = design.settings, []
    known = _metrics(design)
    pooled = _metrics(design, fold=(), row_id=None) if "fold" in settings else known
    # Unless there is a threshold, a row goes to its likeliest class, which no threshold reproduces.
    threshold = settings.get("threshold", -1.0 if "classes" in design.names else 0.5)
    for name, table in results.items():
        if isinstance(table, str) or "week" not in table.columns:
            continue
        if "abstain" in settings and name.split()[0] in _ON_OTHER_ROWS[settings["abstain"]]:
            continue
        if settings.get("abstain") == "wrong" and name == "confusion_matrix" and "classes" in design.names:
            # It has no column for an abstention, and warns that it leaves those out.
            continue
        expected = known if name.split()[0] in ("metrics", "check", "compare", "leaderboard") else pooled
        if "fold" in settings and name == "compare":
            # A fold in which one model has no value is left out for both.
            table = table.filter(~pl.col("note").str.contains("Left out").fill_null(False))
        if isinstance(settings.get("fold"), list) and settings.get("missing") == "estimate" and expected is pooled:
            # Without folds, each repeat of a label would count as new evidence for the curve. One repeat has a test.
            continue
        claims = [_differences(table, known)] if name == "compare" else _claims(name, table, threshold)
        for claim in claims:
            both = (
                claim.fill_nan(None)
                .drop_nulls("value")
                .join(expected, [key for key in claim.columns if key != "value"])
            )
            wrong = both.filter(~pl.col("value").is_close(pl.col("known"), abs_tol=tolerance).fill_null(False))
            found += [f"{name} contradicts metrics: {row}" for row in wrong.head(1).to_dicts()]
    return found


def _metrics(design: Design, **changes: object) -> pl.DataFrame:
    evaluation, parts = design.evaluation(**changes), []
    for names in ([name] for name in NAMES) if {"no labels", "conventions"} & {*design.names} else [NAMES]:
        parts.append(outcome(lambda each, names=names: each.metrics(names, interval=None), evaluation))
    table = pl.concat(part for part in parts if not isinstance(part, str))
    return table.select(*(key for key in KEYS if key in table.columns), "metric", known="estimate")
