"""Fill the templates, and seal the page with a policy that allows its own script and styles and nothing else."""

import base64
import hashlib
import json
from dataclasses import asdict, replace
from functools import cache
from importlib import metadata, resources

import jinja2
import polars as pl
from markupsafe import Markup

from fourfold.charts import palette
from fourfold.charts.text import visible
from fourfold.report import numbers, tables
from fourfold.report.bundle import vega_bundle
from fourfold.report.contents import RATES, Contents, Slice, Trend
from fourfold.report.document import Report
from fourfold.report.explorer import slider
from fourfold.report.findings import findings
from fourfold.report.gallery import Gallery

MOST_BYTES = 3_000_000


def render(contents: Contents) -> Report:
    html = _filled(contents)
    while len(html.encode()) > MOST_BYTES and (smaller := _halved(contents)):
        contents, html = smaller, _filled(smaller)
    return Report(contents.title, html)


def _filled(contents: Contents) -> str:
    gallery = Gallery(contents)
    stops = tables.grouped(contents.explorer.stops, "model")
    sliders = {model: slider(table, contents.setup) for (model,), table in stops}
    environment = _environment()
    body = environment.get_template("body.html").render(
        c=contents, setup=contents.setup, gallery=gallery, sliders=sliders, findings=findings(contents)
    )
    data = {
        "charts": gallery.packed,
        "sliders": {contents.setup.models.index(m): asdict(s) for m, s in sliders.items()},
    }
    hues = "".join(f".hue-{index} {{ --hue: {hue}; }}\n" for index, hue in enumerate(palette.HUES))
    style, scripts = _asset("report.css") + hues, [_vega(), _asset("report.js")]
    policy = (
        f"default-src 'none'; script-src {' '.join(map(_digest, scripts))}; style-src {_digest(style)}; "
        "img-src data:; base-uri 'none'; form-action 'none'"
    )
    return environment.get_template("page.html").render(
        title=contents.title,
        policy=policy,
        style=Markup(style),
        body=Markup(body),
        # Without a `<`, no text inside can end the element.
        data=Markup(
            json.dumps(data, separators=(",", ":"), ensure_ascii=False, allow_nan=False).replace("<", "\\u003c")
        ),
        scripts=map(Markup, scripts),
    )


def _halved(contents: Contents) -> Contents | None:
    """The same with shorter trends and half the segments, or else half the slices; None when all is at its least."""
    groups = contents.subgroups
    trends = [_last_half(trend) for trend in contents.trends]
    if groups and (most := max((len(part.priority) for part in groups.slices), default=0)) > 4:
        groups = replace(groups, slices=[_first(part, most // 2) for part in groups.slices])
    elif groups and groups.slices:
        kept = groups.slices[: len(groups.slices) // 2]
        groups = replace(groups, slices=kept, slices_left_out=groups.slices_left_out + len(groups.slices) - len(kept))
    elif all(new is old for new, old in zip(trends, contents.trends, strict=True)):
        return None
    return replace(contents, subgroups=groups, trends=trends)


def _last_half(trend: Trend) -> Trend:
    values = trend.estimates["at"].unique(maintain_order=True)
    if len(values) <= 24:
        return trend
    return replace(trend, estimates=trend.estimates.filter(pl.col("at").is_in(values.tail(len(values) // 2).to_list())))


def _first(part: Slice, most: int) -> Slice:
    priority = {segment: place for segment, place in part.priority.items() if place < most}
    is_kept = pl.col("segment").is_in(list(priority))
    return replace(
        part,
        priority=priority,
        estimates=part.estimates.filter(is_kept),
        gaps=None if part.gaps is None else part.gaps.filter(is_kept),
        curves={kind: kept for kind, table in part.curves.items() if (kept := table.filter(is_kept)).height},
    )


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("fourfold.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["visible"] = visible
    environment.globals.update(
        n=numbers, tables=tables, palette=palette, RATES=RATES, version=metadata.version("fourfold")
    )
    return environment


def _asset(name: str) -> str:
    return resources.files("fourfold.report").joinpath("assets", name).read_text("utf-8")


def _vega() -> str:
    bundle = vega_bundle().result()
    # A browser hashes a script after making its line ends alike.
    return f"/*!\n{_asset('vega-notice.txt')}*/\n{bundle}".replace("\r\n", "\n").replace("\r", "\n")


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
