"""What happened along one ordered `by` column: lasting changes, why they came, and drift."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from fourfold.cached import cached_property
from fourfold.charts import frames
from fourfold.data.dataset import Dataset
from fourfold.data.groups import segment_names
from fourfold.data.periods import periods
from fourfold.inference.estimators.denominators import is_rate_or_loss
from fourfold.metrics.catalog import BUILT_IN
from fourfold.metrics.declaration import Metric, definition_of
from fourfold.report.brief import Brief, listening, trusted
from fourfold.report.tables import Row
from fourfold.tables.changes import changes_table
from fourfold.tables.drift import drift_table
from fourfold.tables.explanation import explain_table

# A change is notable from this share of the metric's value, or of its skill. A drift is from this PSI above the noise.
_NOTABLE_CHANGE, _NOTABLE_DRIFT = 0.05, 0.1


@dataclass(frozen=True)
class Spell:
    """The changes of one metric from when it left a level, until it came back or the data end."""

    steps: list[Row]
    # The place of the first period at the level that it left.
    calm_since: int
    # 1 if it went up, and -1 if down.
    way: int

    @property
    def deepest(self) -> Row:
        return max(self.steps, key=lambda step: step["after"] * self.way)

    @property
    def first(self) -> Row:
        return self.steps[0]

    @property
    def size(self) -> float:
        return _share(self.first["metric"], self.first["before"], self.deepest["after"])

    @property
    def has_ended(self) -> bool:
        left, depth = (self.way * (step["after"] - self.first["before"]) for step in (self.steps[-1], self.deepest))
        return bool(left < depth / 4)


def _share(metric: str, before: float, after: float) -> float:
    floor = 0.5 if metric == "roc_auc" else 0
    return min(abs(after - before) / max(abs(before - floor), abs(after - floor), 1e-12), 1)


class History:
    def __init__(self, brief: Brief, column: str, values: pl.Series) -> None:
        self.brief, self.column, self.name = brief, column, brief.data.by_names[column]
        self.order = periods(values, self.name)
        self.has_periods = self.order.is_ordered and len(self.order.values) > 1
        # Changes, drift and single periods share it.
        self.risk = brief.risk / 3 / len(brief.data.spec.own_by)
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
        table = frames.collected(changes_table, self.data, metrics, self.name, self.risk)
        if self.brief.has_classes:
            table = table.join(self.brief.estimates, on=["model", "class", "metric"], how="semi", maintain_order="left")
        return self._placed(table, "since")

    @cached_property
    def drift(self) -> pl.DataFrame:
        """Of the score and the sliced columns, against the first period."""
        spec = self.data.spec
        fields = {spec.inputs[key].name: spec.inputs[key].expr for keys in spec.slices.values() for key in keys}
        table = frames.collected(
            drift_table, self._renamed, [] if spec.design.is_tally else list(fields.values()), None, 10
        )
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

    def spells(self, model: str, metric: str, way: int) -> list[Spell]:
        """Each time that the metric went notably up (1), down (-1) or either way (0); the latest first."""
        found: list[Spell] = []
        calm_since = 0
        for step in self.changes.filter(model=model, metric=metric).to_dicts():
            moves = 1 if step["difference"] > 0 else -1
            if found and not found[0].has_ended:
                found[0] = replace(found[0], steps=[*found[0].steps, step])
            elif way in (0, moves):
                found.insert(0, Spell([step], calm_since, moves))
            calm_since = step["place"]
        return [spell for spell in found if spell.size >= _NOTABLE_CHANGE]

    def places(self, spell: Spell) -> range:
        return range(spell.first["place"], spell.steps[-1]["place"] if spell.has_ended else len(self.order.values))

    def strays(self, model: str, estimates: pl.DataFrame) -> pl.DataFrame:
        """The periods in which the lead metric is surely worse than is usual, lasting or not, with the share `lost`."""
        brief, sign, lead = self.brief, self.brief.sign(self.brief.lead), self.brief.lead

        def worse(table: pl.DataFrame) -> pl.DataFrame:
            own = trusted(table.filter(pl.col("labelled") > 0, model=model, metric=lead))
            own = self._placed(own, self.column).drop_nulls(["place", "estimate"]).sort("place")
            worst, best = (pl.col(end) * sign for end in ("lower", "upper")[:: sign or 1])
            # If half the periods are bad, the median is no guide, and the best period's interval is.
            usual = pl.max_horizontal((pl.col("estimate") * sign).median(), worst.max())
            marked = own.with_columns(usual=usual * sign, is_worse=best < usual)
            # Periods before the model was ever good are no decline.
            found = marked.filter("is_worse", (~pl.col("is_worse")).cum_max())
            lost = [_share(lead, *pair) for pair in found.select("usual", "estimate").rows()]
            return found.with_columns(lost=pl.Series(lost, dtype=pl.Float64)).filter(pl.col("lost") >= _NOTABLE_CHANGE)

        if (suspects := worse(estimates)).is_empty():
            return suspects
        strictly = brief.strictly(self.data, 3 * len(brief.data.spec.own_by) * len(self.order.values))
        sure = worse(brief.headline(frames.estimates(strictly, [brief.named[lead]])))
        return suspects.join(sure, on="place", how="semi", maintain_order="left")

    def follows_base_rate(self, model: str) -> bool:
        """Whether the share of positives has moved, and the probabilities have moved with it."""
        if not self.brief.data.scorings[model].has_probabilities or not self.spells(model, "prevalence", 0):
            return False
        steps = self._changes_in([BUILT_IN["observed_expected"]]).filter(model=model).to_dicts()
        return all(_share("", step["before"], step["after"]) < _NOTABLE_CHANGE for step in steps)

    def explanation(self, model: str, name: str, calm: Sequence[int], spell: Sequence[int]) -> pl.DataFrame | None:
        """Each segment's `mix` and `within` as shares of the change, and its share of the `rows`.

        The change is from the periods at the places `calm` to those of the `spell`.
        """
        metric, values = self.brief.named[name], self.order.values
        if self.brief.has_classes or not self.brief.data.sliced or not is_rate_or_loss(metric):
            return None
        data = self._renamed.view(slices=self.brief.data.sliced)
        before = pl.col(self.column).is_in(values.gather(list(calm)).implode())
        parts = self._placed(frames.collected(explain_table, data, metric, before).filter(model=model), self.column)
        sums = parts.filter(pl.col("place").is_in(list(spell))).group_by("slice", "segment", maintain_order=True)
        shares = sums.agg(pl.sum("mix", "within")).with_columns(
            pl.col("mix", "within") / (pl.col("mix") + pl.col("within")).sum().over("slice")
        )
        return shares.join(_row_shares(data, model), on=["slice", "segment"], maintain_order="left").drop_nans()


def _row_shares(data: Dataset, model: str) -> pl.DataFrame:
    sizes = frames.sizes(data.view(by=[], slices=data.sliced, overall=False)).filter(model=model)
    return sizes.select("slice", "segment", rows=pl.col("rows") / pl.col("rows").sum().over("slice"))
