"""Moments: sums of per-row terms. All that the metrics of one sample ask for is added up in one pass."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from fourfold.cached import cached_property
from fourfold.counts.reduction import Reduction
from fourfold.data.sample import LABEL, Floats, Memo, Sample, floats


class Moments:
    """`order` is 1 for estimates alone, 2 for their standard errors as well, and 3 for skewness too."""

    def __init__(self, sample: Sample, order: int) -> None:
        self.sample, self.order, self.memo = sample, order, Memo()
        # What must be kept of the rows for these sums to be had from a reduced table.
        self.reduction = Reduction()
        self._sums: dict[str, Floats] = {}
        self._terms = {"rows": pl.len() if not sample.has("count") else sample.count.sum()}
        self._terms["positives"] = sample.counted(LABEL).sum()
        if sample.is_weighted:
            for name, of_class in (("positive", LABEL), ("negative", ~LABEL)):
                for kind, amount in (("mass", sample.mass), ("square", sample.square)):
                    # `when` takes half as long as multiplying by a Boolean.
                    self._terms[f"{name} {kind}"] = pl.when(of_class).then(amount).otherwise(0.0).sum()

    def request(self, sums: Mapping[str, pl.Expr]) -> None:
        self._terms |= {name: term for name, term in sums.items() if name not in self._sums}

    def shared(self, name: str, value: pl.Expr) -> pl.Expr:
        """A column that several terms can use, computed once."""
        self.reduction |= Reduction(shared={name: value})
        return pl.col(name)

    def carried(self, name: str, term: pl.Expr) -> pl.Expr:
        """A term that reduced rows could not supply afterwards, and so bring along."""
        self.reduction |= Reduction(sums={name: term})
        return self.sample.carried(name, term)

    @property
    def sums(self) -> dict[str, Floats]:
        """Those that were requested since the last look are added up together."""
        if self._terms:
            reduced = self.sample.reduce(self.sample.rows.lazy().with_columns(**self.reduction.shared), self._terms)
            self._sums |= {each.name: floats(each.fill_null(0) if each.has_nulls() else each) for each in reduced}
            self._terms = {}
        return self._sums

    def by_class(self, amount: str) -> tuple[Floats, Floats]:
        """The `count`, `mass` or `square` of the positives and of the negatives."""
        sums = self.sums
        if amount == "count" or not self.sample.is_weighted:
            return sums["positives"], sums["rows"] - sums["positives"]
        return sums[f"positive {amount}"], sums[f"negative {amount}"]

    def total(self, amount: str) -> Floats:
        positives, negatives = self.by_class(amount)
        return positives + negatives

    @property
    def prevalence(self) -> Floats:
        return self.by_class("mass")[0] / self.total("mass")

    @property
    def effective_rows(self) -> Floats:
        """Kish's size: how many equally weighted rows would be as informative."""
        return self.total("mass") ** 2 / self.total("square")

    @cached_property
    def effective_classes(self) -> tuple[Floats, Floats]:
        mass, square = self.by_class("mass"), self.by_class("square")
        return np.nan_to_num(mass[0] ** 2 / square[0]), np.nan_to_num(mass[1] ** 2 / square[1])

    @property
    def weight_effect(self) -> Floats:
        """Kish's design effect of the weights' spread within each class."""
        return self.total("count") / np.add(*self.effective_classes)

    @cached_property
    def clusters(self) -> Floats:
        if not self.sample.has("cluster"):
            return np.full(self.sample.groups, np.inf)
        return self.sample.per_group(pl.col("cluster").n_unique())
