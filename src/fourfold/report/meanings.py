"""Metrics in a reader's words, taken from their declarations."""

import inspect

from fourfold.charts.labels import label_of
from fourfold.metrics.declaration import Metric, definition_of, higher_is_better
from fourfold.report.contents import Meaning


def meaning_of(metric: Metric[...]) -> Meaning:
    first_paragraph = (inspect.getdoc(definition_of(metric).formula) or "").partition("\n\n")[0]
    text = " ".join(first_paragraph.replace("`", "").replace("Null ", "Undefined ").split())
    return Meaning(label_of(metric), text, higher_is_better(metric))
