"""Write the table in docs/metrics.md from the declarations: `python -m tests.docs.metrics_page`."""

import inspect
import math

from fourfold.metrics.catalog import BUILT_IN
from fourfold.metrics.declaration import definition_of
from tests.support import ROOT

PAGE = ROOT / "docs" / "metrics.md"
START, END = "<!-- generated from the declarations -->\n", "<!-- end -->\n"


def number(value):
    return "" if value is None else {math.inf: "∞", -math.inf: "−∞"}.get(value, f"{value:g}")


def row(name, metric):
    definition = definition_of(metric)
    own = list(inspect.signature(definition.formula).parameters)[1:-1]
    names = [f"`{name}({', '.join(own)})`" if own else f"`{name}`"]
    names += [f"`{alias}`" for alias, other in BUILT_IN.items() if alias != name and definition_of(other) is definition]
    is_analytic = definition.has_influence or definition.constrained_by
    meaning = " ".join(inspect.getdoc(metric).split("\n\n")[0].split())
    cells = [", ".join(names), meaning, " to ".join(map(number, metric.bounds)), number(metric.best)]
    return f"| {' | '.join(cells)} | {'analytic' if is_analytic else 'bootstrap'} |\n"


def tables():
    text = ""
    for family in ("threshold", "ranking", "loss", "calibration"):
        text += f"\n## {family.capitalize()} metrics\n\n"
        text += "| Name | Meaning | Range | Best | Interval |\n|---|---|---|---|---|\n"
        for name, metric in BUILT_IN.items():
            if definition_of(metric).family == family and metric.__name__ == name:
                text += row(name, metric)
    return text + "\n"


def current_page():
    text = PAGE.read_text("utf-8")
    return text.partition(START)[0] + START + tables() + END + text.partition(END)[2]


if __name__ == "__main__":
    PAGE.write_text(current_page(), "utf-8")
