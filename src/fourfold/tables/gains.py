"""The decile table: bands of the score with equal shares of the rows, the riskiest first."""

import numpy as np
import polars as pl

from fourfold.counts.bins import quantile_starts
from fourfold.counts.steps import step_of_each_row
from fourfold.data.dataset import Dataset
from fourfold.data.sample import LABEL, Sample, defined
from fourfold.inputs.limits import BINS
from fourfold.inputs.options import whole
from fourfold.metrics.ranking import roc_auc
from fourfold.tables.columns import SIZE, ColumnKind, numbers
from fourfold.tables.completed import is_estimated
from fourfold.tables.reach import Reach, remoteness
from fourfold.tables.reliability import observed_rates
from fourfold.tables.table import Frame, Results, Table, run

_COLUMNS = {
    "band": ColumnKind(pl.Int64()),
    **numbers("score_from", "score_to"),
    "rows": SIZE,
    "positives": SIZE,
    **numbers("rate", "lower", "upper", "cumulative_share", "cumulative_recall", "lift", "ks"),
}


def gains_table(data: Dataset, bins: object) -> Frame:
    BINS.enforce(count := whole("bins", bins, 1))

    def compute(data: Dataset) -> Results:
        return ((sample, _bands(sample, count, data.spec.level)) for sample in data.samples())

    table = Table(
        columns=_COLUMNS,
        labels="filled",
        folds="pooled",
        classes="each",
        needs=None,
        compute=compute,
        requires=roc_auc.alias("The gains table"),
        is_separable=True,
    )
    return run(table, data)


def _bands(sample: Sample, count: int, level: float) -> pl.DataFrame:
    banded = sample.with_columns(bin=pl.Series(step_of_each_row(sample, quantile_starts(sample, count))))
    sums = {"mass": banded.mass.sum(), "hits": banded.weighted(LABEL).sum(), "positives": banded.counted(LABEL).sum()}
    remote = {name: amount.sum() for name, amount in remoteness(sample).items()}
    totals = banded.rows.group_by("group", "bin").agg(**sums, **remote)
    bands = observed_rates(banded, level).join(totals, ["group", "bin"], maintain_order="left")

    def running(amount: pl.Expr) -> pl.Expr:
        return defined((amount.cum_sum() / amount.sum()).over("group"))

    mass, hits = pl.col("mass"), pl.col("hits")
    ends = [sample.scoring.oriented(pl.col(name)) for name in ("lowest", "highest")]
    # An interval from labels that were filled in would be too narrow.
    is_known = ~sample.per_row(pl.Series(np.broadcast_to(is_estimated(sample), sample.groups)))
    band = Reach([*map(pl.col, remote)])
    above = [each.cum_sum().over("group") for each in band.flagged]
    below = [(each.cum_sum().last() - each.cum_sum()).over("group") for each in band.flagged]
    recall = Reach(above, below).recall(running(hits))
    return bands.with_columns(
        pl.when(is_known).then(pl.col("lower", "upper")).name.keep(),
        band=pl.int_range(1, pl.len() + 1).over("group"),
        score_from=pl.min_horizontal(ends),
        score_to=pl.max_horizontal(ends),
        positives=band.known(pl.col("positives"), 1),
        rate=band.known(pl.col("observed"), 1),
        cumulative_share=running(mass),
        cumulative_recall=recall,
        lift=band.known(defined(hits / mass / (hits.sum() / mass.sum()).over("group")), 1),
        ks=(recall - running(mass - hits)).abs(),
    )
