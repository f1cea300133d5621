"""Thresholds that are given as the frame from `choose_threshold`."""

from collections.abc import Mapping

import polars as pl

from fourfold.data.groups import as_text
from fourfold.data.sample import LABEL, SCORE, Sample
from fourfold.errors import refusal

# A column that marks the rows on which their threshold was chosen.
CHOSE_THRESHOLD = "chose the threshold"
_CELLS = ("tp", "fp", "fn", "tn")
_COUNTS = pl.selectors.by_name(_CELLS, require_all=False) & pl.selectors.numeric()


def chosen_thresholds(chosen: pl.DataFrame, sample: Sample, by: Mapping[str, str]) -> list[pl.Expr]:
    """Each row's `threshold` from a frame of `choose_threshold`, and whether these rows are the ones that chose it."""
    names = {"model": "model"} | {internal: name for internal, name in by.items() if name in chosen.columns}
    if "slice" in chosen.columns:
        names |= {key: key for key in ("slice", "segment") if key in chosen.columns and key not in by.values()}
    keys = list(names)
    wanted = sample.keys.with_columns(model=pl.lit(sample.model), slice=pl.lit(sample.slice)).select(keys)
    offered = pl.DataFrame({key: chosen[name] for key, name in names.items()})
    # A frame that went through a file has lost its types. A cast could round one key into another; text cannot.
    retyped = [key for key in keys if wanted.schema[key] != offered.schema[key]]
    wanted, offered = (
        each.with_columns(as_text(key, each.schema[key]) for key in retyped) for each in (wanted, offered)
    )
    usable = pl.col("feasible") if "feasible" in chosen.columns else pl.lit(True)
    threshold = pl.when(usable).then(pl.col("threshold").cast(pl.Float64).fill_nan(None))
    offered = offered.hstack(chosen.select(_COUNTS, threshold=threshold)).with_columns(
        is_listed=True, entry=pl.int_range(pl.len())
    )
    found = wanted.join(offered, on=keys, how="left", nulls_equal=True, maintain_order="left")
    if found.height > wanted.height:
        raise refusal(
            "The frame given as {`threshold`} has several rows for one key. Evaluate with the same {`by`} "
            "columns, or filter it to one row for each."
        )
    scoring, lacking = sample.scoring, found.filter(pl.col("threshold").is_null())
    # A hard decision needs no threshold, and choose_threshold gives it none.
    if lacking.height and not scoring.is_decision:
        key = ", ".join(f"{name}={lacking[key][0]!r}" for key, name in names.items())
        if lacking["is_listed"][0]:
            raise refusal("The frame given as {`threshold`} has no feasible threshold for {}. Relax the rules.", key)
        raise refusal("The frame given as {`threshold`} has no row for {}. Add one, or filter out those rows.", key)
    finite = found["threshold"].filter(found["threshold"].is_finite())
    for extreme in (finite.min(), finite.max()) if len(finite) else ():
        scoring.checked(extreme)
    cuts = sample.per_row(scoring.rounded(scoring.oriented(found["threshold"]))).alias("threshold")
    return [cuts, sample.per_row(_has_the_same_counts(sample.with_columns(cuts), found)).alias(CHOSE_THRESHOLD)]


def _has_the_same_counts(sample: Sample, found: pl.DataFrame) -> pl.Series:
    """For each group: whether, with the others that share its entry, it has the counts that the entry gives."""
    if not set(_CELLS) <= set(found.columns):
        return pl.repeat(False, sample.groups, eager=True)
    is_flagged, tp, fp, fn, tn = sample.scoring.flagged(SCORE), *map(pl.col, _CELLS)
    sets = [(is_flagged, tp + fp), (~is_flagged, fn + tn)]
    # Where labels are estimated, the entry counts them in fractions.
    sets += [] if sample.lacks_labels else [(is_flagged & LABEL, tp), (~is_flagged & LABEL, fn)]
    own = sample.reduce(sample.rows, {str(place): sample.weighted(rows).sum() for place, (rows, _) in enumerate(sets)})
    same = (
        pl.col(str(place)).sum().over("entry").is_close(given, rel_tol=1e-9) for place, (_, given) in enumerate(sets)
    )
    return found.select("entry", *_CELLS).hstack(own).select(pl.all_horizontal(same).fill_null(False)).to_series()
