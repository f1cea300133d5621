"""Does it hold at every centre, and what should the next one expect?"""

from collections.abc import Iterator

import polars as pl

from fourfold.charts import spread
from fourfold.display.labels import label_of
from fourfold.display.numbers import Figure, count, figure
from fourfold.display.text import visible
from fourfold.report.brief import TOP_LABEL, Brief
from fourfold.report.checks import Check
from fourfold.report.gallery import BOUNDED, Gallery, varied
from fourfold.report.grading import CALIBRATION
from fourfold.report.places import Places
from fourfold.report.privacy import hidden, is_under
from fourfold.report.section import Section
from fourfold.report.tables import Digest, Notes, Row, grouped

_MOST_DRAWN, _FEWEST_DRAWN = 40, 10


class _Study:
    """The centres of one `by` column."""

    def __init__(self, brief: Brief, key: str) -> None:
        self.name, self.places = (
            brief.data.by_names[key],
            Places(brief, brief.risk / len(brief.request.centres), by=key),
        )
        self.each = self.places.shown(folds="pooled").drop("slice", key)
        # With classes, calibration is that of the top label.
        fits = self.places.estimates.filter(
            pl.col("metric").is_in(CALIBRATION), pl.col("class").eq_missing(TOP_LABEL if brief.has_classes else None)
        )
        self.fits = hidden(fits, is_under(pl.col("labelled"), brief.min_cell), brief.min_cell)
        tables = [brief.headline(spread.pooled(brief.data.view(by=[key]), brief.metrics, key))]
        if more := [brief.named[name] for name in CALIBRATION if name in fits["metric"] and name not in brief.names]:
            tables.append(spread.pooled((brief.top_label or brief.data).view(by=[key]), more, key))
        self.pooled = pl.concat(tables, how="diagonal_relaxed")


class Centres(Section):
    id, link, takes_all_classes = "centres", "Centres", True

    @staticmethod
    def applies(brief: Brief) -> bool:
        return any(brief.data.rows.table[key].n_unique() > 1 for key in brief.request.centres)

    def __init__(self, brief: Brief) -> None:
        self.brief, self.most = brief, _MOST_DRAWN
        self.studies = [
            _Study(brief, key) for key in brief.request.centres if brief.data.rows.table[key].n_unique() > 1
        ]
        self.scope = f"for any {' or '.join(visible(each.name) for each in self.studies)}"
        self.explained = [name for name in CALIBRATION if name in self.studies[0].fits["metric"]]

    def shrink(self) -> bool:
        self.most, before = max(self.most // 2, _FEWEST_DRAWN), self.most
        return self.most < before

    def checks(self, model: str) -> Iterator[Check]:
        brief = self.brief
        for study in self.studies:
            # Centres that are wrong in the same way share a finding.
            alike: dict[str, list[Row]] = {}
            for row in study.places.faults(model):
                alike.setdefault(study.places.fault(row, "").claim, []).append(row)
            for first, *others in alike.values():
                yield study.places.fault(
                    first, f"where {brief.place(first)}", [visible(each["segment"]) for each in others]
                )
            if not alike:
                yield from study.places.difference(model, lambda row: f"where {brief.place(row)}")
            if brief.data.design.has_labels:
                yield from study.places.topics(model, "centres")
            for row in study.pooled.filter(model=model, metric=brief.lead).drop_nulls("prediction_lower").to_dicts():
                claim = (
                    f"For a new {visible(study.name)}, expect the {brief.in_sentence(brief.lead)} "
                    f"to be {self.prediction(row).interval}."
                )
                pooled = (
                    f"At a typical one of the {row['groups']:,}, that of "
                    f"{brief.subject(model, False)} is {figure(row)}."
                )
                yield Check(
                    model, "fact", claim, pooled + " A new one could have a fault like the one found." * bool(alike)
                )

    @staticmethod
    def prediction(pooled: Row) -> Figure:
        return figure(pooled | {"lower": pooled["prediction_lower"], "upper": pooled["prediction_upper"]})

    def listed(self, study: _Study) -> list[tuple[str, str, list[Row]]]:
        """For each centre and model, its lead metric and its calibration. Those with a fault come first."""
        faulty = {row["segment"] for model in self.brief.models for row in study.places.faults(model)}
        lead = study.each.filter(metric=self.brief.lead)
        table = pl.concat([lead, study.fits.filter(pl.col("metric") != self.brief.lead)], how="diagonal_relaxed")
        found = [(centre, model, own.to_dicts()) for (centre, model), own in grouped(table, "segment", "model")]
        places = {name: place for place, name in enumerate(table["segment"].unique(maintain_order=True))}
        return sorted(found, key=lambda each: (each[0] not in faulty, places[each[0]]))

    def chart(self, gallery: Gallery, study: _Study) -> tuple[int, str]:
        pooled = study.pooled.filter(pl.col("metric").is_in(self.brief.names))
        table, caption = spread.forest_rows(study.each, pooled, self.most)
        chart = spread.forest(varied(table, "metric", self.brief.names), gallery.canvas, None)
        return gallery.add(chart, exact=(*BOUNDED, "overall")), caption

    def digest(self) -> Iterator[Digest]:
        brief = self.brief
        for study in self.studies:
            notes, names = Notes(), list(dict.fromkeys([brief.lead, *self.explained]))
            rows = []
            for centre, model, own in self.listed(study):
                cells = {row["metric"]: notes.after(figure(row), row["note"]) for row in own}
                rows.append(
                    [visible(centre), visible(model), count(own[0]["rows"]), *(cells.get(name, "") for name in names)]
                )
            header = [visible(study.name), "Model", "Rows", *(label_of(brief.named[name]) for name in names)]
            yield Digest(f"By {visible(study.name)}", header, rows, 2, notes.lines())
            rows = [
                [
                    label_of(brief.named[row["metric"]]),
                    visible(row["model"]),
                    str(figure(row)),
                    self.prediction(row).interval,
                ]
                for row in study.pooled.to_dicts()
            ]
            yield Digest(f"Pooled over {visible(study.name)}", ["Metric", "Model", "Pooled", "At a new one"], rows, 2)
