"""Fill the templates, and seal the page with a policy that allows its own script and styles and nothing else."""

import base64
import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from importlib import metadata, resources

import jinja2
from altair.utils.schemapi import debug_mode

from fourfold.charts import frames, palette
from fourfold.display import numbers
from fourfold.display.labels import label_of, meaning_of
from fourfold.display.text import exposed, visible
from fourfold.report import tables
from fourfold.report.brief import Brief
from fourfold.report.bundle import vega_bundle
from fourfold.report.checks import ASSUMPTION, Check, beside, first_screen
from fourfold.report.digest import digest
from fourfold.report.document import Report
from fourfold.report.gallery import Gallery, varied
from fourfold.report.section import Section

MOST_BYTES = 3_000_000


def render(title: str, brief: Brief, sections: Sequence[Section]) -> Report:
    said = answers(sections)
    shown, folded = findings(brief, said)
    html = _filled(title, brief, said, shown, folded)
    while len(html.encode()) > MOST_BYTES and sum(section.shrink() for section in sections):
        html = _filled(title, brief, said, shown, folded)
    return Report(title, html, digest(title, brief, sections, shown, folded))


def answers(sections: Sequence[Section]) -> dict[Section, list[Check]]:
    """Each section's headlines, as they read beside those of the others."""
    own = {section: section.headlines() for section in sections}
    every = [each for found in own.values() for each in found]
    return {section: [beside(each, every) for each in found] for section, found in own.items()}


def findings(brief: Brief, said: Mapping[Section, Sequence[Check]]) -> tuple[list[Check], list[Check]]:
    """The first screen, and the faults that it folds away. Those of the class in focus repeat the checks of all."""
    every = (
        each if section.speaks_for_all else replace(each, is_explained=True)
        for section, found in said.items()
        for each in found
    )
    return first_screen(every, brief.best, brief.subject(brief.best))


def _filled(
    title: str, brief: Brief, said: Mapping[Section, Sequence[Check]], shown: Sequence[Check], folded: Sequence[Check]
) -> str:
    environment, gallery = _environment(), Gallery(brief.models)
    # Else Altair checks each part of each chart against its schema as it is made, which is slow.
    with debug_mode(False):
        body = environment.get_template("templates/body.html").render(
            title=title, brief=brief, sections=list(said), answers=said, findings=shown, folded=folded, gallery=gallery
        )
    # Without a `<`, no text inside can end the element.
    data = json.dumps(gallery.data, separators=(",", ":"), ensure_ascii=False, allow_nan=False).replace("<", "\\u003c")
    hues = "".join(f".hue-{index} {{ --hue: {hue}; }}\n" for index, hue in enumerate(palette.HUES))
    style, scripts = _asset("report.css") + hues, [_vega(), _asset("report.js")]
    policy = (
        f"default-src 'none'; script-src {' '.join(map(_hash, scripts))}; style-src {_hash(style)}; "
        "img-src data:; base-uri 'none'; form-action 'none'"
    )
    return environment.get_template("templates/page.html").render(
        title=title, policy=policy, style=style, body=body, data=data, scripts=scripts
    )


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("fourfold.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(visible=visible, exposed=exposed, label=label_of, meaning=meaning_of, varied=varied)
    environment.globals.update(
        n=numbers,
        tables=tables,
        palette=palette,
        frames=frames,
        assumption=ASSUMPTION,
        version=metadata.version("fourfold"),
    )
    return environment


def _asset(name: str) -> str:
    return resources.files("fourfold.report").joinpath("assets", name).read_text("utf-8")


def _vega() -> str:
    bundle = vega_bundle().result()
    # A browser hashes a script after making its line ends alike.
    return f"/*!\n{_asset('vega-notice.txt')}*/\n{bundle}".replace("\r\n", "\n").replace("\r", "\n")


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
