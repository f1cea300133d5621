"""A proxy label, such as a judge's verdict, coded as a few levels. Each level gets a calibration curve of its own."""

from collections.abc import Sequence

import polars as pl

from fourfold import tuning
from fourfold.data.sample import LABEL
from fourfold.errors import refusal
from fourfold.inputs.stacking import as_class

_PROXY, _ROWS = pl.col("proxy"), pl.col("rows")


def proxy_levels(rows: pl.DataFrame, name: str, by: Sequence[str]) -> pl.Series:
    """For one model's rows. A missing value is a level of its own. Each `by` group has its own curves to support."""
    if "class" in rows.columns:
        # Of a verdict on the class, it matters whether it names this one.
        rows = rows.with_columns(proxy=as_class(rows["proxy"]) == rows["class"].cast(pl.String))
    count = pl.col("count") if "count" in rows.columns else _PROXY.is_null().cast(pl.Int64).clip(1)
    values = rows.group_by("proxy").agg(rows=count.sum(), labels=(count * LABEL.is_not_null()).sum())
    values, dtype = values.sort("proxy", nulls_last=True), rows.schema["proxy"]
    is_number = dtype.is_numeric() or dtype == pl.Enum
    if not dtype.is_float() and values.height > max(
        tuning.MOST_PROXY_BANDS, rows.height * (0.99 if is_number else 0.5)
    ):
        raise refusal(
            "The {`proxy`} {!r} has {:,} different values in {:,} rows, as an id or a free text has. "
            "Give a verdict or a grade, which many rows share.",
            name,
            values.height,
            rows.height,
        )
    level = pl.int_range(pl.len())
    if is_number:
        groups = max(rows.drop_nulls("label").n_unique(by), 1) if by else 1
        bands = (pl.sum("labels") // (groups * tuning.LABELS_IN_A_PROXY_BAND)).clip(2, tuning.MOST_PROXY_BANDS)
        known = _ROWS * _PROXY.is_not_null()
        level = (
            pl.when(_PROXY.is_null()).then(-1).otherwise(((known.cum_sum() - known / 2) / known.sum() * bands).floor())
        )
    size, labels = (pl.sum(each).over("level") for each in ("rows", "labels"))
    # A level that is merely rare cannot support a curve. One that the labels avoid stays apart, and is then refused.
    is_rare = pl.max_horizontal(labels, size / _ROWS.sum() * pl.sum("labels")) < tuning.FEWEST_PROXY_LABELS
    merged = pl.when(is_rare).then(pl.col("level").get(size.arg_max())).otherwise("level")
    values = values.with_columns(level=level.cast(pl.Int64)).select("proxy", level=merged.rank("dense") - 1)
    return (
        rows.select("proxy")
        .join(values, "proxy", "left", nulls_equal=True, maintain_order="left")["level"]
        .alias("proxy")
    )
