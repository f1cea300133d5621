"""What happened along one `by` column that tells the time: lasting changes, where they arose, and drift."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from fourfold.cached import cached_property
from fourfold.charts import frames
from fourfold.data.dataset import Dataset
from fourfold.data.groups import segment_names
from fourfold.data.periods import periods
from fourfold.data.sample import Floats, floats
from fourfold.inference.estimators.denominators import is_rate_or_loss
from fourfold.report.brief import Brief, listening
from fourfold.report.grading import CALIBRATION, IS_TRUSTED, shows_faults, worth
from fourfold.report.places import Places
from fourfold.report.tables import Row, distinct, grouped
from fourfold.tables.changes import changes_table
from fourfold.tables.drift import drift_table
from fourfold.tables.explanation import explain_table

# A lasting change is notable from this share of the metric's worth, or from the second in calibration or the flag
# rate, which move more freely. A drift is notable from this PSI above the noise.
_NOTABLE_CHANGE, _NOTABLE_MOVE, _NOTABLE_DRIFT = 0.05, 0.1, 0.1
# A slide lasts at least so many periods.
_SHORTEST_SLIDE = 4
_MOST_PARTS = 200_000


@dataclass(frozen=True)
class Spell:
    """The changes of one metric from when it left a level, until it came back or the data end."""

    steps: list[Row]
    # The place of the first period at the level that it left, and the number of periods.
    calm_since: int
    periods: int

    @property
    def first(self) -> Row:
        return self.steps[0]

    def _distance(self, step: Row) -> float:
        return float((step["now"] - self.first["was"]) * np.sign(self.first["now"] - self.first["was"]))

    @property
    def deepest(self) -> Row:
        return max(self.steps, key=self._distance)

    @property
    def size(self) -> float:
        return min(self._distance(self.deepest) / max(abs(self.first["was"]), abs(self.deepest["now"]), 1e-12), 1)

    @property
    def has_ended(self) -> bool:
        return self._distance(self.steps[-1]) < self._distance(self.deepest) / 4

    @property
    def places(self) -> range:
        return range(self.first["place"], self.steps[-1]["place"] if self.has_ended else self.periods)


class History:
    def __init__(self, brief: Brief, column: str) -> None:
        self.brief, self.column, self.name = brief, column, brief.data.by_names[column]
        # Lasting changes, single periods, the flag rate and drift share it.
        self.risk = brief.risk / 4 / len(brief.request.time)
        self.places = Places(brief, self.risk, by=column)
        self.estimates = self.places.shown(folds="pooled")
        self.order = periods(self.estimates[column], self.name)
        self.has_periods = self.order.is_ordered and len(self.order.values) > 1
        self.unlabelled = listening(brief.data.view(by=[column]))[0].without_labels()

    def placed(self, table: pl.DataFrame, column: str) -> pl.DataFrame:
        """With each period's `place` in time, and its name as `at`."""
        return table.with_columns(place=self.order.places(table[column]), at=segment_names(table, [column]))

    def _renamed(self, data: Dataset) -> Dataset:
        """Drift and explanations read the column by its name, which could be any text. These know it by ours."""
        inputs = {**data.spec.inputs, self.column: replace(data.spec.inputs[self.column], name=self.column)}
        return replace(data, spec=replace(data.spec, inputs=inputs))

    @cached_property
    def changes(self) -> pl.DataFrame:
        """With each metric's worth as it `was` and is `now`. The flag rate is that of all rows, labelled or not."""
        brief = self.brief

        def found(data: Dataset, names: Sequence[str]) -> pl.DataFrame:
            return frames.collected(
                changes_table,
                listening(data.view(by=[self.column]))[0],
                brief.suited(data, names),
                self.name,
                self.risk,
            )

        names = [name for name in brief.probes if name != "flag_rate"]
        tables = [brief.of_views(lambda data: found(data, names))] if brief.data.design.has_labels else []
        tables += [found(self.unlabelled, ["flag_rate"])] if brief.can("flag_rate") else []
        if not tables:
            return pl.DataFrame(schema={"model": pl.String, "class": pl.String, "metric": pl.String, "at": pl.String})
        table = pl.concat(tables, how="diagonal_relaxed")
        table = table if "class" in table.columns else table.with_columns(pl.lit(None, pl.String).alias("class"))
        shares = self.places.estimates.group_by("model", "class").agg(pl.median("share"))
        table = table.join(shares, ["model", "class"], "left", nulls_equal=True, maintain_order="left")
        table = table.with_columns(was=worth(brief, "before"), now=worth(brief, "after"), is_fault=shows_faults(brief))
        is_kept = (
            pl.col("is_fault")
            | (pl.col("metric").is_in(brief.names) & brief.is_headline)
            | (pl.col("metric") == "flag_rate")
        )
        return self.placed(table.filter(is_kept), "since")

    @cached_property
    def drift(self) -> pl.DataFrame:
        """Of the score and the sliced columns, against the first period."""
        spec = self.unlabelled.spec
        fields = {spec.inputs[key].name: spec.inputs[key].expr for keys in spec.slices.values() for key in keys}
        table = frames.collected(drift_table, self._renamed(self.unlabelled), list(fields.values()), None, 10)
        if self.brief.has_classes:
            # The class whose score has moved most speaks for them all.
            table = table.filter(
                pl.col("psi").rank("ordinal", descending=True).over("model", self.column, "column") == 1
            )
        has_drifted = (pl.col("p_adjusted") < self.risk) & (pl.col("psi") - pl.col("noise_floor") >= _NOTABLE_DRIFT)
        return (
            self.placed(table, self.column).drop_nulls("place").with_columns(has_drifted=has_drifted.fill_null(False))
        )

    def spells(self, model: str) -> list[Spell]:
        """Each time that a metric got notably worse, or one without a better direction moved."""
        every = []
        for (_, metric), steps in grouped(self.changes.filter(model=model), "class", "metric"):
            found, calm_since = list[Spell](), 0
            for step in steps.to_dicts():
                if found and not found[-1].has_ended:
                    found[-1] = replace(found[-1], steps=[*found[-1].steps, step])
                elif step["now"] < step["was"] or not (self.brief.sign(metric) or metric in CALIBRATION):
                    found.append(Spell([step], calm_since, len(self.order.values)))
                calm_since = step["place"]
            notable = _NOTABLE_MOVE if metric in (*CALIBRATION, "flag_rate") else _NOTABLE_CHANGE
            every += [spell for spell in found if spell.size >= notable]
        return every

    def slide(self, spell: Spell) -> tuple[Row, Row] | None:
        """If a steady decline up to the newest period fits better than any one step: its first period, and its last."""
        keys = (pl.col(key).eq_missing(spell.first[key]) for key in ("model", "class", "metric"))
        own = self.placed(self.places.estimates.filter(keys, IS_TRUSTED), self.column).drop_nulls(["place", "estimate"])
        own = own.filter(pl.col("place") >= spell.calm_since).sort("place")
        if spell.has_ended or own.height <= _SHORTEST_SLIDE:
            return None
        place, value, weight = floats(own["place"]), floats(own["estimate"]), floats(own["labelled"].clip(1))

        def gain(shapes: Floats) -> Floats:
            """How much of the weighted squares a line in each of these takes away."""
            centred = shapes - np.average(shapes, 1, weight)[:, None]
            return np.asarray((centred @ (weight * value)) ** 2 / (centred**2 @ weight))

        since = place - place[:-1, None]
        slides, steps = gain(since.clip(0)[: -_SHORTEST_SLIDE + 1]), gain(np.heaviside(since, 0))
        return (
            (own.row(int(slides.argmax()) + 1, named=True), own.row(-1, named=True))
            if slides.max() > steps.max()
            else None
        )

    def explanation(self, model: str, name: str, calm: Sequence[int], spell: Sequence[int]) -> pl.DataFrame | None:
        """Each segment's `mix` and `within` as shares of the change, and its share of the `rows`.

        The change is from the periods at the places `calm` to those of the `spell`.
        """
        brief, values = self.brief, self.order.values
        if brief.has_classes or not (brief.data.sliced and calm and is_rate_or_loss(brief.named[name])):
            return None
        sizes = frames.sizes(brief.data.view(by=[], slices=brief.data.sliced, overall=False)).filter(model=model)
        sizes = sizes.filter(pl.len().over("slice") * len(values) <= _MOST_PARTS)
        if sizes.is_empty():
            return None
        data = listening(self._renamed(brief.data.view(by=[self.column], slices=distinct(sizes, "slice"))))[0]
        before = pl.col(self.column).is_in(values.gather(list(calm)).implode())
        parts = self.placed(
            frames.collected(explain_table, data, brief.named[name], before).filter(model=model), self.column
        )
        sums = parts.filter(pl.col("place").is_in(list(spell))).group_by("slice", "segment", maintain_order=True)
        shares = sums.agg(pl.sum("mix", "within")).with_columns(
            pl.col("mix", "within") / (pl.col("mix") + pl.col("within")).sum().over("slice")
        )
        sizes = sizes.with_columns(share=pl.col("rows") / pl.col("rows").sum().over("slice")).filter(
            pl.col("rows") >= brief.min_cell
        )
        return shares.join(
            sizes.select("slice", "segment", rows="share"), ["slice", "segment"], maintain_order="left"
        ).drop_nans()
