"""What happens at each threshold? The slider's script only swaps in these texts, and computes nothing."""

from collections.abc import Iterator, Sequence
from typing import Any

import altair as alt
import polars as pl

from fourfold.charts import counts, curves, outlines
from fourfold.counts.cells import CELLS
from fourfold.data.sample import Sample
from fourfold.inputs.scoring import Scoring
from fourfold.metrics.catalog import BUILT_IN
from fourfold.metrics.declaration import Metric
from fourfold.metrics.threshold import precision, recall
from fourfold.report.brief import Brief, trusted
from fourfold.report.findings import TOO_FEW, Answer
from fourfold.report.gallery import Gallery, packed, varied
from fourfold.report.numbers import count, figure, flagging, percent
from fourfold.report.section import Section
from fourfold.report.sections.ranking import skill_of_decisions
from fourfold.report.tables import grouped, indexed
from fourfold.tables.completed import completed
from fourfold.tables.curves import swept

_RATES = ("flag_rate", "precision", "recall", "specificity", "npv", "accuracy")
_MARKED = ("threshold", "fpr", "recall", "precision")


class Explorer(Section):
    id, link = "explorer", "Decisions"

    def __init__(self, brief: Brief) -> None:
        self.brief, self.is_counted = brief, not brief.uncounted
        data = brief.overall if self.is_counted or not brief.data.design.has_labels else brief.overall.without_labels()
        self.explained = _RATES if self.is_counted else _RATES[:1]
        rates, stops = [BUILT_IN[name] for name in (*_RATES, "fpr")], []
        decided = [model for model, scoring in data.scorings.items() if scoring.is_decision]
        self.has_scores = len(decided) < len(brief.models)
        if self.has_scores:
            self.link = "Threshold"
            stops.append(outlines.stops(data, rates, max(10, min(100, 300 // len(brief.models)))))
            self.histogram = outlines.histogram(data, 50, shared=data.spec.common_scale == "probability")
            if self.is_counted:
                self.rates = outlines.sweep(data, [precision, recall], brief.columns // 2)
        stops += [_decisions(completed(data).sample(model), rates) for model in decided]
        self.decided = brief.measured("flag_rate", "recall", "precision")
        each = dict(grouped(pl.concat(stops, how="diagonal_relaxed"), "model"))
        self.sliders = {
            index: _slider(each[(model,)], data.spec.scoring(model), self.is_counted)
            for index, model in enumerate(brief.models)
            if (model,) in each
        }
        best = brief.models.index(brief.best)
        self.opening = best if best in self.sliders else next(iter(self.sliders))

    def answer(self, model: str) -> Iterator[Answer]:
        brief, subject, own = self.brief, self.brief.subject(model), self.decided.filter(model=model)
        rows = {name: row for (name,), row in indexed(own.drop_nulls("estimate"), "metric").items()}
        if "flag_rate" not in rows:
            yield Answer(model, "moot", f"{subject} has no threshold, so it flags nothing yet.", "Try one here.")
            return
        size, positives, rate = (rows["flag_rate"][name] for name in ("labelled", "positives", "estimate"))
        if rate in (0, 1) and size < rows["flag_rate"]["rows"]:
            yield Answer(model, "off", f"{subject} flags {'every row' if rate else 'nothing'}.", size=1)
        elif rate == 0 and positives:
            missed = f"all {positives:,} positives are" if positives > 1 else "the one positive is"
            why = "" if brief.data.scorings[model].is_decision else "No score reaches the threshold."
            yield Answer(model, "off", f"{subject} flags nothing, and {missed} missed.", why, 1)
        elif rate == 1 and positives < size:
            evidence = f"Only {positives:,} of the {size:,} rows are positive."
            yield Answer(model, "off", f"{subject} flags every row.", evidence, 1)
        elif "recall" in rows and "precision" in rows:
            found, right = (percent(rows[name]["estimate"], 0) for name in ("recall", "precision"))
            claim = f"{subject} finds {found} of the positives, and {right} of its flags are right."
            evidence = f"Recall is {figure(rows['recall'])} and precision {figure(rows['precision'])}."
            evidence += " Both are partly estimated." * rows["recall"]["is_estimated"]
            is_trusted = trusted(own).height == own.height
            yield Answer(model, "noted" if is_trusted else "unsure", claim, evidence + f" {TOO_FEW}" * (not is_trusted))
        elif "precision" in rows and brief.uncounted:
            right = percent(rows["precision"]["estimate"], 0)
            claim = f"{subject} is right in {right} of its flags, but what it misses is not known."
            yield Answer(model, "unsure", claim, f"Precision is {figure(rows['precision'])}. {brief.uncounted}", 0.9)
        else:
            evidence = f"The flag rate is {figure(rows['flag_rate'])}."
            yield Answer(model, "noted", f"{subject} flags {percent(rate)} of the rows.", evidence)
        if not brief.curves and brief.has_both_classes and self.is_counted:
            yield skill_of_decisions(brief, model)

    def charts(self, gallery: Gallery) -> dict[str, int]:
        """Each has a marker that follows the slider."""
        if not self.has_scores:
            return {}
        models, spec = self.brief.models, self.brief.data.spec
        ends = self.histogram.select(pl.col("bin_lower").min(), pl.col("bin_upper").max()).row(0)
        # Raw scores of different models need not share a range.
        span = ends if len(models) == 1 or spec.common_scale == "probability" else None
        marker = alt.Chart(alt.NamedData("marker"), name="marker")
        line = marker.mark_rule(color="currentColor", strokeWidth=1.5, clip=True).encode(x=alt.X("threshold:Q"))
        dot = marker.mark_point(size=90, color="currentColor", fill="white", strokeWidth=2, opacity=1)
        scores = counts.scores(varied(self.histogram, "model", models), gallery.canvas, spec.is_reversed, span)
        charts = {"scores": gallery.add(scores, line, exact=("bin_lower", "bin_upper"))}
        if self.is_counted:
            rates = curves.thresholds(varied(self.rates, "model", models), gallery.canvas, spec.inclusive, span)
            charts["rates"] = gallery.add(rates, line, exact=("threshold",))
        for kind, x, y in (("roc", "fpr:Q", "recall:Q"), ("pr", "recall:Q", "precision:Q")):
            if kind in self.brief.curves:
                table = varied(self.brief.curves[kind], "model", models)
                charts[kind] = gallery.curve(kind, table, dot.encode(alt.X(x), alt.Y(y)))
        return charts


def _decisions(sample: Sample, rates: Sequence[Metric[...]]) -> pl.DataFrame:
    """The one stop of a model that has no threshold to move."""
    table = swept(sample, rates, [0.5], {"rows": sample.count}).collect()
    return table.with_columns(model=pl.lit(sample.model), threshold=None, is_own=True)


def _slider(stops: pl.DataFrame, scoring: Scoring, is_counted: bool) -> dict[str, Any]:
    """One model's positions, by column: the text of each field, and the numbers that markers and typing go by."""
    own, alerts = stops["is_own"].arg_true(), stops["tp rows"] + stops["fp rows"]
    # Without a threshold to start from, flag about as many rows as are positive.
    start = own[0] if len(own) else (stops["fp"] - stops["fn"]).abs().arg_min() if is_counted else stops.height // 2
    counts = {cell: stops[cell] for cell in CELLS} | {"alerts": alerts, "hits": stops["tp rows"]}
    counts |= {"flagged": stops["tp"] + stops["fp"], "passed": stops["fn"] + stops["tn"]}
    texts = {"rule": ["" if cut is None else flagging(cut, scoring) for cut in stops["threshold"]]}
    texts |= {name: list(map(count, values)) for name, values in counts.items()}
    texts |= {rate: list(map(percent, stops[rate])) for rate in _RATES}
    texts = texts if is_counted else {name: texts[name] for name in ("rule", "alerts", "flag_rate")}
    values = {name: packed(stops[name], name in ("threshold", "precision")) for name in _MARKED}
    first = stops.row(0, named=True)
    totals = {
        "rows": count(sum(first[f"{cell} rows"] for cell in CELLS)),
        "positives": count(first["tp rows"] + first["fn rows"]),
    }
    return {"texts": texts, "values": values | {"alerts": packed(alerts, True)}, "start": int(start or 0), **totals}
