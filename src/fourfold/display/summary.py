"""The table that people paste: metrics down, models across, and a block for each group and segment."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from fourfold.data.dataset import Dataset
from fourfold.display.grid import Grid
from fourfold.display.labels import label_of
from fourfold.display.numbers import ABSENT, count, figure, flagged_when, percent, span
from fourfold.display.results import key_text, plain
from fourfold.display.shown import Footnotes, Shown
from fourfold.display.text import visible
from fourfold.inference.core.methods import Method
from fourfold.inputs.limits import Limit
from fourfold.inputs.stacking import AVERAGES, MACRO, WHOLE
from fourfold.metrics.catalog import DEFAULTS, DEFAULTS_WITH_CLASSES
from fourfold.metrics.declaration import definition_of
from fourfold.tables.estimates import metrics_table
from fourfold.tables.requests import chosen_metrics

Row = dict[str, Any]
_CELLS = Limit("figures in a summary", 100_000, "Ask for fewer metrics or groups, or read metrics() as a frame.")
# By default, the line of each class has only these, and so fits a page.
_OF_EACH_CLASS = ("flag_rate", "precision", "recall", "f1", "roc_auc")


def summary_of(data: Dataset, asked: object, method: Method | None) -> Shown:
    metrics = chosen_metrics(data, asked, DEFAULTS_WITH_CLASSES if data.design.classes else DEFAULTS)
    table = metrics_table(data, metrics, method).lazy().collect()
    _CELLS.enforce(table.height)
    # A note that every figure has is said once.
    shared = table["note"].drop_nulls().head(1).to_list() if table["note"].n_unique() == 1 else []
    layout = _Layout(data, {metric.name: label_of(metric) for metric in metrics}, asked is None)
    keys = [*(data.by_names[key] for key in data.spec.own_by), *(("slice", "segment") if data.sliced else ())]
    marked = table.with_columns(*(plain(table[key]) for key in keys), note=None if shared else "note")
    blocks = _grouped(marked.to_dicts(), *keys)
    grids = [grid for rows in blocks.values() for grid in layout.block(keys, rows)]
    models = table["model"].unique(maintain_order=True)
    remarks = [f"In parentheses: {data.spec.level * 100:g}% intervals."] * bool(table["lower"].count())
    if any(definition_of(each).family == "threshold" and definition_of(each).needs != "label" for each in metrics):
        remarks.append(f"Flagged when: {flagged_when(data.spec, models.to_list())}.")
    remarks += [*_modes(data), *shared]
    return Shown(table, grids, [*[" ".join(remarks)] * bool(remarks), *layout.notes.lines()])


def _modes(data: Dataset) -> Iterator[str]:
    """What a reader of the table alone would otherwise miss."""
    design, name = data.design, data.spec.name
    if design.folds:
        yield "Each figure is the mean over folds."
    if weight := name("weight"):
        yield f"Rows are weighted by {visible(weight)}."
    if design.prevalence:
        yield f"Rows are weighted to a prevalence of {percent(design.prevalence)}."
    if cluster := name("cluster"):
        yield f"Intervals are clustered by {visible(cluster)}."
    if proxy := name("proxy"):
        yield f"Estimates use the proxy {visible(proxy)}."
    if design.abstain == "wrong":
        yield "A refusal to answer counts as a miss" + (
            ", or as a false alarm." if not (design.classes and design.classes.picks) else "."
        )


def _grouped(rows: Sequence[Row], *keys: str) -> dict[tuple[Any, ...], list[Row]]:
    groups: dict[tuple[Any, ...], list[Row]] = {}
    for row in rows:
        groups.setdefault(tuple(key_text(row[key]) for key in keys), []).append(row)
    return groups


class _Layout:
    def __init__(self, data: Dataset, labels: Mapping[str, str], has_defaults: bool) -> None:
        self._data, self._labels, self.notes = data, labels, Footnotes()
        self._of_each_class = [name for name in labels if not has_defaults or name in _OF_EACH_CLASS]

    def block(self, keys: Sequence[str], rows: Sequence[Row]) -> Iterator[Grid]:
        heading = self._heading(keys, rows)
        if not self._data.design.classes:
            yield self._across_models(rows, heading, lambda row: self._labels[row["metric"]])
            return
        averages = [row for row in rows if row["class"] == WHOLE]
        # Beside the accuracy of all classes at once, the mean of each against the rest would only flatter.
        whole = {row["metric"] for row in averages}
        averages += [row for row in rows if row["class"] == MACRO and row["metric"] not in whole]
        if averages:
            yield self._across_models(averages, heading, lambda row: f"{self._labels[row['metric']]} {row['class']}")
        if classes := [row for row in rows if row["class"] not in AVERAGES and row["metric"] in self._of_each_class]:
            yield self._across_metrics(classes, "" if averages else heading)

    def _heading(self, keys: Sequence[str], rows: Sequence[Row]) -> str:
        first, design = rows[0], self._data.design
        places = [f"{visible(key)} = {key_text(first[key])}" for key in keys[: len(self._data.spec.own_by)]]
        if self._data.sliced and first["slice"] != "overall":
            places.append(f"{visible(first['slice'])} = {visible(first['segment'])}")
        sizes = {"rows": "rows", "labelled": "labelled", "positives": "positive"}
        counted = [
            name for name in sizes if first.get(name) is not None and not (design.classes and name == "positives")
        ]
        size = ", ".join(f"{span(row[name] for row in rows)} {sizes[name]}" for name in counted)
        return f"{', '.join(places) or 'Overall'}: {size}"

    def _cell(self, row: Row | None) -> str:
        return ABSENT if row is None else f"{figure(row)} {self.notes.mark(row['note'])}".rstrip()

    def _across_models(self, rows: Sequence[Row], heading: str, name: Callable[[Row], str]) -> Grid:
        models = list(dict.fromkeys(row["model"] for row in rows))
        lines: dict[str, dict[str, Row]] = {}
        for row in rows:
            lines.setdefault(name(row), {})[row["model"]] = row
        cells = [[label, *(self._cell(own.get(model)) for model in models)] for label, own in lines.items()]
        # Set to the left, the estimates line up whatever follows them.
        return Grid(["Metric", *map(visible, models)], cells, [False] * (1 + len(models)), heading)

    def _across_metrics(self, rows: Sequence[Row], heading: str) -> Grid:
        keys = ["class", *["model"] * (len({row["model"] for row in rows}) > 1)]
        lines = (own for of_class in _grouped(rows, "class").values() for own in _grouped(of_class, *keys).items())
        sizes = ["positives"] * self._data.design.has_labels
        cells = []
        for place, own in lines:
            by_metric = {row["metric"]: row for row in own}
            figures = (self._cell(by_metric.get(name)) for name in self._of_each_class)
            cells.append([*place, *(count(own[0][name]) for name in sizes), *figures])
        header = [
            *map(str.capitalize, keys),
            *["Rows"] * len(sizes),
            *map(self._labels.__getitem__, self._of_each_class),
        ]
        return Grid(header, cells, [len(keys) <= n < len(keys) + len(sizes) for n in range(len(header))], heading)
