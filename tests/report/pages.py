"""Sample predictions, and a reader for what a page shows without its script."""

import base64
import json
import re
import zlib
from html import unescape
from pathlib import Path

import numpy as np
import polars as pl

import fourfold as ff
from fourfold.report import page
from fourfold.report.reporting import briefed, sections_of

REPORTS = Path(__file__).parents[2] / "reports"
HOSTILE = [
    "</script><script>window.hacked=1</script>",
    "<!--<script>",
    '<img src=x onerror="window.hacked=1">',
    "a.b[0] \\\" ' {{ 7*7 }}",
    "two\nlines\\",
    "constructor",
    "__proto__",
    "مرحبا 你好",
]


def predictions(rows=600, seed=0):
    """`good` is the true probability, `noisy` a worse one, and `random` has no skill."""
    random = np.random.default_rng(seed)
    logit = random.normal(-0.7, 1.5, rows)
    return (
        pl.DataFrame({"logit": logit, "noisy": logit + random.normal(0, 1.5, rows), "random": random.random(rows)})
        .with_columns(good=ff.sigmoid("logit"), noisy=ff.sigmoid("noisy"), id=pl.int_range(rows))
        .with_columns(
            y=pl.Series(random.random(rows)) < pl.col("good"),
            group=pl.Series(random.choice(["a", "b", "c"], rows)),
            week=pl.date(2025, 1, 6) + pl.duration(weeks=pl.col("id") % 4),
            weight=pl.Series(random.lognormal(0, 0.5, rows)),
        )
    )


def hostile(**settings):
    """An evaluation in which every name and every segment is one of the hostile texts."""
    label, first, second, sliced, grouped = HOSTILE[:5]
    texts = pl.lit(pl.Series(HOSTILE))
    data = predictions().with_columns(group=texts.gather(pl.col("id") % 8), week=texts.gather(pl.col("id") // 300))
    data = data.rename({"y": label, "good": first, "noisy": second, "group": sliced, "week": grouped})
    return ff.evaluate(data, label=label, score=[first, second], slices=sliced, by=grouped, **settings)


def markup(report):
    return report.html.partition("<body>")[2].partition("<script")[0]


def text(report, section=None):
    part = re.search(rf'(?s)<section id="{section}".*?</section>', markup(report))[0] if section else markup(report)
    return " ".join(unescape(re.sub(r"<[^>]*>", " ", part)).split())


def sections(report):
    return re.findall(r'<section id="(\w+)"', markup(report))


def claims(report):
    return [
        unescape(claim) for claim in re.findall(r'<li class="\w+"><a href="#[\w-]+"[^>]*>(.*?)</a>', markup(report))
    ]


def payload(report):
    """With the sliders' texts as a record for each position."""
    data = json.loads(re.search(r'<script type="application/json" id="data">(.*?)</script>', report.html)[1])
    for slider in data["sliders"].values():
        slider["texts"] = pl.DataFrame(slider["texts"]).to_dicts()
    return data | {"segments": [json.loads(zlib.decompress(base64.b64decode(each))) for each in data["segments"]]}


def answers(ev, **asked):
    """Those of every section, without drawing the page."""
    return [each for said in page.answers(sections_of(briefed(ev._data, **asked))).values() for each in said]


def first_screen(ev, **asked):
    brief = briefed(ev._data, **asked)
    return page.findings(brief, page.answers(sections_of(brief)))[0]
