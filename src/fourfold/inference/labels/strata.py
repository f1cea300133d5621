"""One curve cannot serve parts of a group that differ both in what a score means and in how many labels they have.

A broken week with few labels would then be filled in from the sound ones. So each such part gets a curve of its own.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from fourfold import tuning
from fourfold.counts.blocks import blocks
from fourfold.counts.quantiles import quantile_bands
from fourfold.data.groups import number_groups
from fourfold.data.sample import AMOUNTS, GROUP, LABEL, SCORE, Floats, Sample
from fourfold.inference.notes import Note, bias

_BAND = ("stratum", "proxy", "answered", "flagged", "band")
_ROWS_AT_ONCE = 2_000_000


def stratified(whole: Sample, partitions: Mapping[str, Sequence[str]]) -> tuple[Sample, list[Note]]:
    """With a column `stratum` where a group needs one, from the partition that matters most. Any other biases it."""
    if not partitions:
        return whole, []
    bands = _bands(whole)
    banded = whole.with_columns(**bands)
    evidence, is_uneven = _evidence(banded, [*partitions.values()])
    # A test would miss a mild bias, so uneven labels are reason enough where the parts can afford their own curves.
    is_needed = (evidence > tuning.STRATA_CHI_SQUARED) | (is_uneven > 0)
    if not is_needed.any():
        return whole, []
    chosen = np.where(is_needed.any(axis=0), np.where(is_needed, evidence, -1).argmax(axis=0), -1)
    rows = whole.rows.with_columns(stratum=pl.lit(0, pl.UInt32))
    for place, columns in enumerate(partitions.values()):
        if (is_chosen := pl.Series(chosen == place)).any():
            numbers, _ = number_groups(rows, columns)
            rows = rows.with_columns(stratum=pl.when(whole.per_row(is_chosen)).then(numbers).otherwise("stratum"))
    left, _ = _evidence(whole.with_rows(rows.with_columns(**bands)), [*partitions.values()])
    return whole.with_rows(rows), [
        bias(own > tuning.STRATA_CHI_SQUARED, f"the parts of {name!r} differ in their labels and their curves")
        for name, own in zip(partitions, left, strict=True)
    ]


def _bands(whole: Sample) -> dict[str, pl.Series | pl.Expr]:
    return {"band": quantile_bands(whole, tuning.STRATA_BANDS), "flagged": whole.scoring.flagged(SCORE)}


def _evidence(banded: Sample, partitions: Sequence[Sequence[str]]) -> Floats:
    """For each partition and group: a χ² for the bias of one curve, and 1 if parts with labels enough have clearly
    less than others. A query costs far more than its rows, so many partitions share one.
    """
    batches = blocks(len(partitions), max(_ROWS_AT_ONCE // banded.rows.height, 1))
    found = [_evidence_of_parts(_stacked(banded, partitions[batch])) for batch in batches]
    return np.concatenate(found, axis=1).reshape(2, len(partitions), banded.groups)


def _stacked(banded: Sample, partitions: Sequence[Sequence[str]]) -> Sample:
    """A copy of the groups for each partition, with the rows of a band merged within each `part`."""
    numbers, cells = number_groups(banded.rows, ["group", *filter(banded.has, ("label", "cluster", *_BAND))])
    rows = banded.rows.with_columns(cell=numbers, **banded.amounts).lazy()
    copies = pl.concat(
        rows.group_by("cell", *columns)
        .agg(AMOUNTS.sum())
        .select("cell", AMOUNTS, part=pl.struct(columns).rank("dense"), place=pl.lit(place, pl.UInt32))
        for place, columns in enumerate(partitions)
    ).collect(engine="in-memory")
    stacked = cells[copies["cell"]].hstack(copies).with_columns(GROUP + pl.col("place") * banded.groups)
    return banded.with_rows(stacked, len(partitions) * banded.groups)


def _evidence_of_parts(merged: Sample) -> Floats:
    """The bias is each part's excess of unlabelled rows times its mean residual.

    Both are measured against rows of about the same score, so that labelling by score alone shows nothing.
    """
    mass, square, rate = pl.col("mass"), pl.col("square"), pl.col("rate")
    within, band = ["group", *filter(merged.has, ["stratum"])], ["group", *filter(merged.has, _BAND)]
    rows = merged.rows.with_columns(mass=merged.mass, square=merged.square)
    has, lacks = LABEL.is_not_null(), LABEL.is_null().cast(pl.Float64)
    mean = (LABEL * mass).sum() / (has * mass).sum()
    rows = rows.with_columns(
        rate=mean.over(band).fill_nan(0), excess=lacks - ((lacks * mass).sum() / mass.sum()).over(band)
    )
    terms = {
        "excess": pl.col("excess") * mass,
        "excess variance": pl.col("excess") ** 2 * square,
        "residual": (LABEL - rate) * mass,
        "variance": has * rate * (1 - rate) * square,
        "labelled": has * mass,
        "unlabelled": lacks * mass,
        "labels": has * pl.col("count"),
    }
    # A broken model errs one way at high scores and the other way at low ones.
    cell = ["group", "half", "part"]
    rows = rows.with_columns(half=rate > mean.over(within))
    cells = rows.group_by(*cell, *["cluster"] * merged.has("cluster")).agg(**{k: v.sum() for k, v in terms.items()})
    if merged.has("cluster"):
        for total, variance in (("excess", "excess variance"), ("residual", "variance")):
            shift = pl.col(total) - pl.col(total).mean().over(cell)
            effect = ((shift**2).sum() / pl.col(variance).sum()).fill_nan(1).clip(1).over("group")
            cells = cells.with_columns(pl.col(variance) * effect)
        cells = cells.group_by(cell).agg(pl.sum(*terms))
    return _judged(merged, cells)


def _judged(banded: Sample, cells: pl.DataFrame) -> Floats:
    excess, spread, labelled = pl.col("excess"), pl.col("excess variance"), pl.col("labelled")
    mean, variance = (pl.col("residual") / labelled).fill_nan(0), (pl.col("variance") / labelled**2).fill_nan(0)
    is_thin = pl.col("labels") < tuning.ENOUGH_LABELS
    halves = cells.group_by("group", "half").agg(
        pl.sum("unlabelled"),
        bias=((excess * mean).sum() ** 2 / (excess**2 * variance + spread * mean**2).sum()).fill_nan(0),
        # A part with hardly any label shows no residual. It is at risk where the others disagree among themselves.
        unseen=excess.filter(is_thin, excess > 3 * spread.sqrt()).sum(),
        uneven=excess.filter(pl.col("labels") >= tuning.ENOUGH_LABELS / 2, excess > 3 * spread.sqrt()).sum(),
        discord=(mean**2 / variance).filter(~is_thin, variance > 0).max() - 2 * pl.len().log(),
    )
    is_at_risk, is_uneven = (pl.sum(name) > tuning.STRATA_SHARE * pl.sum("unlabelled") for name in ("unseen", "uneven"))
    discord = pl.when(is_at_risk).then(pl.max("discord"))
    found = banded.reduce(halves, {"bias": pl.max_horizontal(pl.sum("bias"), discord), "is uneven": is_uneven})
    return np.asarray(np.nan_to_num(found.cast(pl.Float64).to_numpy().T))


# With classes, rows are often chosen for labelling by the top class or by its score. The others' scores hide that.
BY_TOP_CLASS = {"the top class": ["top class"], "the top score": ["is confident"]}


def with_top_class(whole: Sample) -> Sample:
    """With the columns of `BY_TOP_CLASS`. The top score is cut where the share of labelled rows changes most."""
    top = {"top score": SCORE.max().over("unit"), "top class": pl.col("class").get(SCORE.arg_max()).over("unit")}
    rows, count = whole.rows.with_columns(**top), pl.col("rows")
    steps = rows.group_by("top score").agg(rows=whole.count.sum(), labels=whole.counted(LABEL.is_not_null()).sum())
    share, labels = count.cum_sum() / count.sum(), pl.col("labels").cum_sum() / pl.col("labels").sum()
    # The largest distance between the two distributions, as in Kolmogorov's test.
    cut = (
        steps.sort("top score")
        .select(pl.col("top score").get((share - labels).abs().fill_nan(0).round(12).arg_max()))
        .item()
    )
    return whole.with_rows(rows.with_columns((pl.col("top score") > cut).alias("is confident")).drop("top score"))
