"""Fill the templates, and seal the page with a policy that allows its own script and styles and nothing else."""

import base64
import hashlib
import json
from dataclasses import asdict, replace
from functools import cache
from importlib import metadata, resources

import altair as alt
import jinja2
import polars as pl
import vl_convert
from markupsafe import Markup

from fourfold.charts import palette
from fourfold.charts.text import visible
from fourfold.report import numbers, tables
from fourfold.report.contents import RATES, Contents, Slice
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
    """The same with half the segments, then half the slices; None when there is nothing more to leave out."""
    groups = contents.subgroups
    if groups is None or not groups.slices:
        return None
    if (most := max(len(part.priority) for part in groups.slices)) > 4:
        return replace(contents, subgroups=replace(groups, slices=[_first(part, most // 2) for part in groups.slices]))
    kept = groups.slices[: len(groups.slices) // 2]
    left_out = groups.slices_left_out + len(groups.slices) - len(kept)
    return replace(contents, subgroups=replace(groups, slices=kept, slices_left_out=left_out))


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
    wanted = ".".join(alt.VEGALITE_VERSION.split(".")[:2])
    known = vl_convert.get_vegalite_versions()
    bundle = vl_convert.javascript_bundle(vl_version=wanted if wanted in known else known[-1])  # type: ignore[call-arg]
    # A browser hashes a script after making its line ends alike.
    return f"/*!\n{_asset('vega-notice.txt')}*/\n{bundle}".replace("\r\n", "\n").replace("\r", "\n")


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
