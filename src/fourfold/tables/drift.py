"""How far the score and other columns have moved from a reference period. It needs no label."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
import scipy

from fourfold.data.dataset import Dataset
from fourfold.data.groups import families
from fourfold.data.sample import GROUP, Floats, Indices, Mask, Sample, floats, nullable
from fourfold.errors import refusal
from fourfold.inference.core.testing import benjamini_hochberg
from fourfold.inference.notes import Note, undefined
from fourfold.inference.studies.stability import Histograms, Stability
from fourfold.inputs.columns import entries
from fourfold.inputs.design import Feature
from fourfold.inputs.limits import Limit
from fourfold.inputs.options import whole
from fourfold.inputs.spec import slice_inputs
from fourfold.tables.columns import NOTE, SUBJECT, numbers
from fourfold.tables.reference import Reference, in_order, over_family
from fourfold.tables.requests import per_group
from fourfold.tables.table import Frame, Results, Table, run

SCORE_COLUMN = "(score)"
_COLUMNS = {"column": SUBJECT, **numbers("psi", "noise_floor", "p_value", "p_adjusted"), "note": NOTE}
_BINS = Limit("bins for drift", 100, "Ask for fewer: more bins only raise the noise floor.")


def drift_table(data: Dataset, columns: object, chosen: pl.Expr | None, bins: int) -> Frame:
    _BINS.enforce(whole("bins", bins, 2))
    data, reference = data.reading(columns), Reference(data, chosen)
    schema = data.source.frame.collect_schema()
    for name in entries(columns):
        if isinstance(name, str) and name not in schema:
            data.design.require(Feature.OTHER_COLUMNS, f"The drift of {name!r}")
    inputs, listed = slice_inputs(schema, columns, "columns", data.spec.inputs)
    if any(len(crossed) > 1 for crossed in listed.values()):
        raise refusal('{`columns`} lists single columns, as in ["amount", "country"].')
    names = {"score": SCORE_COLUMN} | {internal: each.name for internal, each in inputs.items()}

    def compute(data: Dataset) -> Results:
        for model in data.models:
            samples = [data.sample(model, name) for name in data.slices]
            tables = [_drifts(data, sample, names, reference, bins) for sample in samples]
            # One family for all periods, or a year of them would be sure to raise an alarm.
            adjusted, start = nullable(benjamini_hochberg(floats(pl.concat(each["p_value"] for each in tables)))), 0
            for sample, each in zip(samples, tables, strict=True):
                yield sample, each.with_columns(p_adjusted=adjusted.slice(start, each.height))
                start += each.height

    table = Table(
        columns=_COLUMNS,
        labels="unused",
        folds="pooled",
        classes="each",
        needs=None,
        compute=compute,
        adds_groups=True,
    )
    return in_order(run(table, replace(data, extras=inputs)), data)


def _drifts(data: Dataset, sample: Sample, names: Mapping[str, str], reference: Reference, bins: int) -> pl.DataFrame:
    is_held, notes = reference.among(data, sample)
    groups = _Groups(sample, families(sample, data.spec.own_by), is_held)
    rows = []
    for column, name in names.items():
        row = groups.drift(*_binned(sample.rows[column], groups, bins))
        pooled = Note(sample.is_pooled and column == "score", "Approximate: nearby scores were pooled.")
        weighted = Note(data.design.prevalence is not None, "Rows are weighted by label, for the stated prevalence.")
        rows.append({"column": name, **row, "note": [*row["note"], pooled, weighted, *notes]})
    return per_group(data, sample.groups, rows).filter(~pl.lit(pl.Series(is_held)).gather(GROUP))


class _Groups:
    """A sample's groups, each with the reference rows of its own segment."""

    def __init__(self, sample: Sample, segment: Indices, is_held: Mask) -> None:
        self.sample, self.segment, self.is_held = sample, segment, is_held
        self.of_row = sample.rows["group"].to_numpy().astype(np.intp)
        self.mass, self.square = (floats(sample.rows.select(each).to_series()) for each in (sample.mass, sample.square))

    def drift(self, bin_of_row: Indices, notes: list[Note]) -> dict[str, Any]:
        groups, bins = self.sample.groups, int(bin_of_row.max()) + 1
        cell = self.of_row * bins + bin_of_row
        sums: list[Floats] = [
            np.bincount(cell, each, groups * bins).reshape(groups, bins).astype(float)
            for each in (self.mass, self.square)
        ]
        held, every = ([over_family(each * kept, self.segment) for each in sums] for kept in (self.is_held[:, None], 1))
        found = Stability(Histograms(*sums), Histograms(*held), Histograms(*every).heaviness)
        psi, floor, p = found.psi, found.noise_floor, found.p_value
        if self.sample.has("cluster"):
            # Clusters may make the rows less informative, but are not trusted to make them more so.
            floor, p = np.fmax([floor, p], self._clustered(found, bin_of_row))
            is_single = self.sample.per_group(pl.col("cluster").n_unique()) < 2
            floor, p = np.where(is_single, np.nan, [floor, p])
            notes = [*notes, Note(is_single, "No test: there is only one cluster.")]
        notes = [
            undefined(np.isnan(psi), "The reference has no rows of this segment."),
            Note(found.has_empty_bin & ~np.isnan(psi), "A bin that is empty on one side counts as half a row."),
            *notes,
        ]
        return {"psi": psi, "noise_floor": floor, "p_value": p, "note": notes}

    def _clustered(self, found: Stability, bin_of_row: Indices) -> Floats:
        rank = self.sample.memo.recall("cluster ranks", lambda: self.sample.rows["cluster"].rank("dense").to_numpy())
        order = np.argsort(self.of_row, kind="stable")
        members = np.split(order, np.searchsorted(self.of_row[order], np.arange(1, self.sample.groups)))
        shape, result = (int(rank.max()) + 1, found.pooled.shape[1]), np.full((2, self.sample.groups), np.nan)

        def shares(rows: Indices) -> Any:
            """A row for each cluster: its part in each bin's share."""
            return scipy.sparse.csr_array(
                (self.mass[rows] / self.mass[rows].sum(), (rank[rows], bin_of_row[rows])), shape
            )

        for segment in np.unique(self.segment[self.is_held]):
            own = self.segment == segment
            expected = shares(np.concatenate([members[group] for group in np.flatnonzero(own & self.is_held)]))
            square = (expected.T @ expected).toarray()
            for group in np.flatnonzero(own & ~self.is_held).tolist():
                actual = shares(members[group])
                shared = (actual.T @ expected).toarray()
                result[:, group] = found.with_clusters(
                    group, (actual.T @ actual).toarray() + square - shared - shared.T
                )
        return result


def _binned(values: pl.Series, groups: _Groups, bins: int) -> tuple[Indices, list[Note]]:
    """Each row's bin. Null has the first."""
    if values.dtype.is_numeric() or values.dtype.is_temporal():
        return _by_quantile(values, groups, bins), []
    sizes = pl.DataFrame({"value": values, "mass": groups.mass}).drop_nulls().group_by("value").agg(pl.sum("mass"))
    common = sizes.sort("mass", "value", descending=[True, False]).head(_BINS.most).with_row_index("bin", 1)
    found = values.to_frame("value").join(common, on="value", how="left", maintain_order="left")
    numbers = found.select(pl.col("bin").fill_null(pl.col("value").is_not_null() * (common.height + 1)))
    rare = Note(sizes.height > common.height, f"All but the {_BINS.most} commonest values share one bin.")
    return numbers.to_series().to_numpy().astype(np.intp), [rare]


def _by_quantile(values: pl.Series, groups: _Groups, bins: int) -> Indices:
    measured = floats((values.to_physical() if values.dtype.is_temporal() else values).cast(pl.Float64))
    found, is_known = np.zeros(len(values), dtype=np.intp), ~np.isnan(measured)
    segment, is_held = groups.segment[groups.of_row], groups.is_held[groups.of_row]
    order = np.flatnonzero(is_known)[np.argsort(segment[is_known], kind="stable")]
    for rows in np.split(order, np.flatnonzero(np.diff(segment[order])) + 1):
        held = rows[is_held[rows]]
        found[rows] = 1 + np.searchsorted(_edges(measured[held], groups.mass[held], bins), measured[rows], side="right")
    return found


def _edges(values: Floats, mass: Floats, bins: int) -> Floats:
    """The reference's quantiles. A value that fills a bin gets it to itself, or its neighbours would be lost in it."""
    if not len(values):
        return values
    order = np.argsort(values)
    reached = mass[order].cumsum()
    # The slack keeps rounding from moving an edge that lies exactly between two rows.
    starts = values[order[np.searchsorted(reached, reached[-1] * (np.arange(bins) / bins + 1e-13), side="right")]]
    return np.union1d(starts[1:], np.nextafter(starts[1:][starts[1:] == starts[:-1]], np.inf))
