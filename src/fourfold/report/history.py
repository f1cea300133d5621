"""What happened along one ordered `by` column: lasting changes, why they came, and drift."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import polars as pl

from fourfold.charts import frames
from fourfold.data.dataset import Dataset
from fourfold.data.groups import segment_names
from fourfold.data.periods import periods
from fourfold.inference.denominators import is_rate_or_loss
from fourfold.metrics.catalog import BUILT_IN
from fourfold.metrics.declaration import Metric, definition_of
from fourfold.report.brief import Brief, listening
from fourfold.report.tables import Row
from fourfold.tables.changes import changes_table
from fourfold.tables.drift import drift_table
from fourfold.tables.explanation import explain_table

# A change is notable from this share of the metric's value, or of its skill. A drift is from this PSI above the noise.
_NOTABLE_CHANGE, _NOTABLE_DRIFT = 0.05, 0.1


@dataclass(frozen=True)
class Spell:
    """The changes of one metric, from the first notable one on."""

    steps: list[Row]
    # The step that leaves it furthest from where it began.
    deepest: Row

    @property
    def first(self) -> Row:
        return self.steps[0]

    @property
    def size(self) -> float:
        return _share(self.first["metric"], self.first["before"], self.deepest["after"])

    @property
    def has_ended(self) -> bool:
        return _share(self.first["metric"], self.first["before"], self.steps[-1]["after"]) < self.size / 4


def _share(metric: str, before: float, after: float) -> float:
    floor = 0.5 if metric == "roc_auc" else 0
    return min(abs(after - before) / max(abs(before - floor), abs(after - floor), 1e-12), 1)


class History:
    def __init__(self, brief: Brief, column: str, values: pl.Series) -> None:
        self.brief, self.column, self.name = brief, column, brief.data.by_names[column]
        self.order = periods(values, self.name)
        self.has_periods = self.order.is_ordered and len(self.order.values) > 1
        # Changes and drift each take half.
        self.risk = brief.risk / 2 / len(brief.data.spec.own_by)
        self.data, self.remarks = listening(brief.data.view(by=[column]))
        # Drift and explanations read the column by its name, which could be any text. These know it by ours.
        inputs = {**self.data.spec.inputs, column: replace(self.data.spec.inputs[column], name=column)}
        self._renamed = replace(self.data, spec=replace(self.data.spec, inputs=inputs))

    def _placed(self, table: pl.DataFrame, column: str) -> pl.DataFrame:
        """With each period's `place` in time, and its name as `at`."""
        return table.with_columns(place=self.order.places(table[column]), at=segment_names(table, [column]))

    @cached_property
    def changes(self) -> pl.DataFrame:
        # Other metrics would be bootstrapped, which takes too long to do unasked.
        metrics = [metric for metric in self.brief.metrics if definition_of(metric).has_influence]
        if not metrics:
            return pl.DataFrame(schema={"model": pl.String, "metric": pl.String, "at": pl.String})
        return self._changes_in(metrics)

    def _changes_in(self, metrics: Sequence[Metric[...]]) -> pl.DataFrame:
        table = frames.held(changes_table, self.data, metrics, self.name, self.risk)
        if self.brief.has_classes:
            table = table.join(self.brief.estimates, on=["model", "class", "metric"], how="semi", maintain_order="left")
        return self._placed(table, "since")

    @cached_property
    def drift(self) -> pl.DataFrame:
        """Of the score and the sliced columns, against the first period."""
        spec = self.data.spec
        fields = {spec.inputs[key].name: spec.inputs[key].expr for keys in spec.slices.values() for key in keys}
        table = frames.held(drift_table, self._renamed, [] if spec.is_tally else list(fields.values()), None, 10)
        if self.brief.has_classes:
            # The class whose score has moved most speaks for them all.
            table = table.filter(
                pl.col("psi").rank("ordinal", descending=True).over("model", self.column, "column") == 1
            )
        is_sure = pl.col("p_adjusted") < self.risk
        has_drifted = is_sure & (pl.col("psi") - pl.col("noise_floor") >= _NOTABLE_DRIFT)
        return (
            self._placed(table, self.column).drop_nulls("place").with_columns(has_drifted=has_drifted.fill_null(False))
        )

    def spell(self, model: str, metric: str, way: int) -> Spell | None:
        """If the metric went notably up (1), down (-1) or either way (0) from where it first stood."""
        steps = self.changes.filter(model=model, metric=metric).to_dicts()
        for start, step in enumerate(steps):
            if step["difference"] * (sign := way or (1 if step["difference"] > 0 else -1)) > 0:
                spell = Spell(steps[start:], max(steps[start:], key=lambda each: each["after"] * sign))
                # The end of a spell the other way is no change of its own.
                is_return = start > 0 and _share(metric, steps[0]["before"], spell.deepest["after"]) < spell.size / 4
                return spell if spell.size >= _NOTABLE_CHANGE and not is_return else None
        return None

    def follows_base_rate(self, model: str) -> bool:
        """Whether the share of positives has moved, and the probabilities have moved with it."""
        if not self.brief.data.scorings[model].has_probabilities or not self.spell(model, "prevalence", 0):
            return False
        steps = self._changes_in([BUILT_IN["observed_expected"]]).filter(model=model).to_dicts()
        return all(_share("", step["before"], step["after"]) < _NOTABLE_CHANGE for step in steps)

    def explanation(self, model: str, spell: Spell) -> pl.DataFrame | None:
        """Each segment's `mix` and `within` as shares of the change, and its share of the `rows`."""
        metric, values = self.brief.named[spell.first["metric"]], self.order.values
        if self.brief.has_classes or not self.brief.data.sliced or not is_rate_or_loss(metric):
            return None
        data = self._renamed.view(slices=self.brief.data.sliced)
        before = pl.col(self.column).is_in(values[: spell.first["place"]].implode())
        end = spell.steps[-1]["place"] if spell.has_ended else len(values)
        parts = self._placed(frames.held(explain_table, data, metric, before).filter(model=model), self.column)
        sums = parts.filter(pl.col("place") < end).group_by("slice", "segment", maintain_order=True)
        shares = sums.agg(pl.sum("mix", "within")).with_columns(
            pl.col("mix", "within") / (pl.col("mix") + pl.col("within")).sum().over("slice")
        )
        return shares.join(_row_shares(data, model), on=["slice", "segment"], maintain_order="left").drop_nans()


def _row_shares(data: Dataset, model: str) -> pl.DataFrame:
    sizes = frames.sizes(data.view(by=[], slices=data.sliced, overall=False)).filter(model=model)
    return sizes.select("slice", "segment", rows=pl.col("rows") / pl.col("rows").sum().over("slice"))
