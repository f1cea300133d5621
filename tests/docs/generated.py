"""The tables in the docs that are made from the code."""

import inspect
import math

from fourfold.inputs.design import REFUSALS
from fourfold.metrics.catalog import BUILT_IN
from fourfold.metrics.declaration import definition_of
from tests.support import ROOT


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


def combinations():
    rows = (f"| {feature.value} | {', '.join(mode.value for mode in modes)} |\n" for feature, modes in REFUSALS.items())
    return "\n| This | Is refused with |\n|---|---|\n" + "".join(rows) + "\n"


GENERATED = {ROOT / "docs/reference/metrics.md": tables, ROOT / "docs/reference/conventions.md": combinations}


def current(page):
    before, _, rest = page.read_text("utf-8").partition("<!-- generated -->\n")
    return f"{before}<!-- generated -->\n{GENERATED[page]()}{rest[rest.index('<!-- end -->') :]}"
