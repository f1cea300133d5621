"""What happens at each threshold? The slider's script only swaps in these texts, and computes nothing."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import altair as alt
import polars as pl

from fourfold.charts import counts, curves
from fourfold.counts.cells import CELLS, flagged
from fourfold.display.numbers import count, figure, flagging, percent
from fourfold.inference.views import counted_wrong, rescored
from fourfold.report.brief import Brief, listening
from fourfold.report.checks import Check
from fourfold.report.gallery import Gallery, packed, varied
from fourfold.report.grading import why_untrusted
from fourfold.report.section import Section
from fourfold.report.sections.ranking import skill_of_decisions
from fourfold.report.tables import indexed
from fourfold.report.thresholds import RATES
from fourfold.tables.completed import completed
from fourfold.tables.curves import swept

_RATES = ("flag_rate", "precision", "recall", "specificity", "npv", "accuracy")
_MARKED = ("threshold", "fpr", "recall", "precision")


class Explorer(Section):
    id, link = "explorer", "Decisions"

    def __init__(self, brief: Brief) -> None:
        self.brief, self.is_counted, self.has_scores = (
            brief,
            not brief.thresholds.uncounted,
            bool(brief.thresholds.stops.height),
        )
        self.explained, self.link = (
            _RATES if self.is_counted else _RATES[:1],
            "Threshold" if self.has_scores else "Decisions",
        )
        self.decided = brief.measured("flag_rate", "recall", "precision")
        self.sliders = {index: self._slider(model) for index, model in enumerate(brief.models)}
        self.opening = brief.models.index(brief.best)

    def _slider(self, model: str) -> dict[str, Any]:
        """It opens at the decisions that the rest of the page describes, even if no one threshold gives those."""
        data, stops = self.brief.thresholds.counted, self.brief.thresholds.stops
        scoring, is_wrong = data.scorings[model], data.design.abstain == "wrong"
        parts = []
        if not scoring.is_decision:
            own = stops.filter(
                pl.col("is_own") | (pl.col("threshold") != scoring.oriented(math.inf)), model=model
            ).reverse()
            own = own.reverse() if scoring.is_reversed else own
            parts.append(
                own.with_columns(rule=pl.Series([flagging(cut, scoring) for cut in own["threshold"]], dtype=pl.String))
            )
        if scoring.is_decision or isinstance(scoring.threshold, pl.Expr) or (is_wrong and scoring.can_flag):
            sample = counted_wrong(
                data.design, completed(replace(listening(data)[0], keeps_abstentions=is_wrong)).sample(model)
            )
            decided = rescored(sample, flagged(sample, scoring).cast(pl.Float64), pl.Boolean())
            own = swept(decided, RATES, [0.5], {"rows": decided.count}).collect()
            rule = (
                ""
                if scoring.is_decision
                else "it is the top class"
                if data.design.classes and data.design.classes.picks
                else "the model’s own rule says so"
            )
            parts.insert(0, own.with_columns(threshold=None, is_own=True, rule=pl.lit(rule)))
        return _slider(pl.concat(parts, how="diagonal_relaxed"), self.is_counted)

    def checks(self, model: str) -> Iterator[Check]:
        brief, subject, own = self.brief, self.brief.subject(model), self.decided.filter(model=model)
        rows = {name: row for (name,), row in indexed(own.drop_nulls("estimate"), "metric").items()}
        if "flag_rate" not in rows:
            yield Check(
                model, "fact", f"{subject} has no threshold, so it flags nothing yet.", "Try one with the slider."
            )
            return
        size, positives, rate = (rows["flag_rate"][name] for name in ("labelled", "positives", "estimate"))
        if rate in (0, 1) and (size < rows["flag_rate"]["rows"] or positives != rate * size):
            evidence = f"{count(positives)} of the {count(size)} labelled rows are positive." * bool(size)
            evidence += " Choose another threshold." * (
                not brief.data.scorings[model].is_decision and not brief.thresholds_vary
            )
            claim = f"{subject} flags {'every row' if rate else 'nothing'}."
            yield Check(model, "fault", claim, evidence.strip(), about=("decisions",), size=1, cause="threshold")
        elif "recall" in rows and "precision" in rows:
            found, right = (percent(rows[name]["estimate"], 0) for name in ("recall", "precision"))
            claim = f"{subject} finds {found} of the positives, and {right} of its flags are right."
            evidence = f"Recall is {figure(rows['recall'])} and precision {figure(rows['precision'])}."
            evidence += (
                " Both are by weight." * brief.data.design.is_weighted
                + " Both are partly estimated." * rows["recall"]["is_estimated"]
            )
            doubt = why_untrusted(own)
            yield Check(model, "unknown" if doubt else "fact", claim, f"{evidence} {doubt}".strip())
        elif "precision" in rows and not self.is_counted:
            right = percent(rows["precision"]["estimate"], 0)
            claim = f"{subject} is right in {right} of its flags, but what it misses is not known."
            yield Check(
                model, "unknown", claim, f"Precision is {figure(rows['precision'])}. {brief.thresholds.uncounted}"
            )
        else:
            claim, evidence = (
                f"{subject} flags {percent(rate)} of the rows.",
                f"The flag rate is {figure(rows['flag_rate'])}.",
            )
            is_unknown = brief.data.design.estimates_labels and "precision" not in rows
            evidence += " How many of them are positive cannot be estimated from the labels." * is_unknown
            yield Check(model, "unknown" if is_unknown else "fact", claim, evidence)
        if not brief.curves and brief.has_both_classes and self.is_counted:
            yield skill_of_decisions(brief, model)

    def charts(self, gallery: Gallery) -> dict[str, int]:
        """Each has a marker that follows the slider."""
        if not self.has_scores:
            return {}
        models, spec, thresholds = self.brief.models, self.brief.data.spec, self.brief.thresholds
        ends = thresholds.histogram.select(pl.col("bin_lower").min(), pl.col("bin_upper").max()).row(0)
        # Raw scores of different models need not share a range.
        span = ends if len(models) == 1 or spec.common_scale == "probability" else None
        marker = alt.Chart(alt.NamedData("marker"), name="marker")
        line = marker.mark_rule(color="currentColor", strokeWidth=1.5, clip=True).encode(x=alt.X("threshold:Q"))
        dot = marker.mark_point(size=90, color="currentColor", fill="white", strokeWidth=2, opacity=1)
        scores = counts.scores(varied(thresholds.histogram, "model", models), gallery.canvas, spec.is_reversed, span)
        charts = {"scores": gallery.add(scores, line, exact=("bin_lower", "bin_upper"))}
        if self.is_counted:
            table = varied(thresholds.rates(), "model", models)
            rates = curves.thresholds(table, gallery.canvas, spec.inclusive, span)
            charts["rates"] = gallery.add(rates, line, exact=("threshold",))
        for kind, x, y in (("roc", "fpr:Q", "recall:Q"), ("pr", "recall:Q", "precision:Q")):
            if kind in self.brief.curves:
                table = varied(self.brief.curves[kind], "model", models)
                charts[kind] = gallery.curve(kind, table, dot.encode(alt.X(x), alt.Y(y)))
        return charts


def _slider(stops: pl.DataFrame, is_counted: bool) -> dict[str, Any]:
    """One model's positions, by column: the text of each field, and the numbers that markers and typing go by."""
    own, alerts = stops["is_own"].arg_true(), stops["tp rows"] + stops["fp rows"]
    # Without a threshold to start from, flag about as many rows as are positive.
    start = own[0] if len(own) else (stops["fp"] - stops["fn"]).abs().arg_min() if is_counted else stops.height // 2
    counts = {cell: stops[cell] for cell in CELLS} | {"alerts": alerts, "hits": stops["tp rows"]}
    counts |= {"flagged": stops["tp"] + stops["fp"], "passed": stops["fn"] + stops["tn"]}
    counts |= {"rows": alerts + stops["fn rows"] + stops["tn rows"], "positives": stops["tp rows"] + stops["fn rows"]}
    texts = {"rule": stops["rule"].to_list()}
    texts |= {name: list(map(count, values)) for name, values in counts.items()}
    texts |= {rate: list(map(percent, stops[rate])) for rate in _RATES}
    texts = texts if is_counted else {name: texts[name] for name in ("rule", "alerts", "rows", "flag_rate")}
    values = {name: packed(stops[name], name in ("threshold", "precision")) for name in _MARKED}
    values["alerts"] = packed(alerts, True)
    return {"texts": texts, "values": values, "start": int(start or 0), "rows": counts["rows"][-1]}
