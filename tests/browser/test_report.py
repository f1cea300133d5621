"""The report in real Chromium. Run with `nox -s browser`."""

import shutil

import polars as pl
import pytest
from playwright.sync_api import sync_playwright

import fourfold as ff
from tests.report.pages import HOSTILE, REPORTS, hostile, predictions

QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
    "--disable-quic",
]
INCOME = pl.read_csv(REPORTS / "income/income.csv")
MODELS = ["p_logistic", "p_hgb"]


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    assert chromium, "These tests need `chromium` on the PATH."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture(scope="module")
def income():
    return ff.evaluate(INCOME, label="income_over_50k", score=MODELS, slices="race").report().html


@pytest.fixture
def visit(browser, tmp_path):
    """Open a page; at the end of the test, it must have logged no error and requested nothing but itself."""
    path, faults, pages = tmp_path / "report.html", [], []

    def opened(html, **settings):
        path.write_text(html, "utf-8")
        page = browser.new_page(**settings)
        pages.append(page)
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("request", lambda request: request.url != path.as_uri() and faults.append(request.url))
        page.goto(path.as_uri())
        return page

    yield opened
    for page in pages:
        page.close()
    assert faults == []


def settle(page):
    page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
    page.wait_for_selector("body[aria-busy=false]", timeout=60_000)


def assert_every_chart_has_marks(page, least):
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    settle(page)
    # Reference lines and markers are grey, so only data has a model's colour.
    coloured = ".role-mark :is([fill='#0072b2'], [stroke='#0072b2'])"
    marks = page.eval_on_selector_all(
        ".chart", "(all, s) => all.map(each => each.querySelectorAll(s).length)", coloured
    )
    assert len(marks) >= least
    assert all(marks), marks


def test_every_chart_has_marks_and_fits_a_phone_in_the_dark(visit, income):
    page = visit(income, viewport={"width": 400, "height": 800}, color_scheme="dark")
    assert_every_chart_has_marks(page, 14)
    assert page.evaluate("document.documentElement.scrollWidth") == 400
    background = "getComputedStyle(document.body).backgroundColor"
    assert page.evaluate(background) == "rgb(20, 23, 28)"
    page.emulate_media(media="print")
    assert page.evaluate(background) == "rgb(255, 255, 255)"


def test_the_slider_works_by_keyboard_and_its_counts_equal_confusion(visit, income):
    page = visit(income)
    for index, model in enumerate(MODELS):
        page.check(f"[name=explored][value='{index}']")
        stop, places = page.locator(".stop:visible"), set()
        keys = ["Shift", "PageUp", "ArrowLeft", "End", "Home", "PageUp"]
        for key in keys:
            stop.locator("input").press(key)
            settle(page)
            threshold = float(stop.locator("[data-text=rule]").inner_text().split()[-1])
            expected = ff.evaluate(INCOME, label="income_over_50k", score=model, threshold=threshold).confusion()
            for cell in ("tp", "fp", "fn", "tn"):
                assert stop.locator(f"[data-text={cell}]").inner_text() == f"{expected[cell].item():,}"
            markers = page.eval_on_selector_all(
                "#explorer .marker_marks > *", "all => all.map(m => m.getAttribute('transform'))"
            )
            assert len(markers) == 4
            places |= set(enumerate(markers))
        assert len(places) == 4 * len(keys)


def test_a_table_sorts_and_a_segment_has_its_own_curves(visit, income):
    page = visit(income)
    page.locator(".segments th button", has_text="Rows").press("Enter")
    by_size = INCOME["race"].value_counts().sort("count")["race"].to_list()
    assert page.locator(".segments tbody th bdi").all_inner_texts() == by_size
    curves = page.locator("details[data-variants]")
    curves.locator("summary").press("Enter")
    lines = set()
    for race in ("White", "Black"):
        curves.locator("select").select_option(label=race)
        settle(page)
        lines.add(curves.locator(".mark-line path").first.get_attribute("d"))
    assert len(lines) == 2


def test_tables_show_without_javascript(visit, income):
    page = visit(income, java_script_enabled=False)
    assert page.locator(".fourfold:visible").count() == 2
    assert page.locator(".headline:visible, .paired:visible, .segments:visible").count() == 3
    assert page.locator("figure:visible, input:visible").count() == 0


def test_hostile_text_stays_text(visit):
    page = visit(hostile().report(title=HOSTILE[0], metrics=["roc_auc", ff.recall.alias(HOSTILE[2])]).html)
    assert_every_chart_has_marks(page, 16)
    page.locator("#subgroups .mark-symbol.role-mark path").first.hover(force=True)
    assert HOSTILE[1] in page.inner_text("#vg-tooltip-element.visible").replace("\u2060", "")
    assert page.title() == page.inner_text("h1") == HOSTILE[0]
    assert set(page.locator(".segments tbody th bdi").all_inner_texts()) == {
        each.replace("\n", "␊") for each in HOSTILE
    }
    assert page.locator("#subgroups .chart").first.locator(".mark-symbol.role-mark path").count() >= 2 * len(HOSTILE)
    assert page.evaluate("[window.hacked, document.images.length]") == [None, 0]


def test_the_report_draws_inside_a_notebook_frame(visit):
    report = ff.evaluate(predictions(), label="y", score="good", by="week").report(title=HOSTILE[0])
    page = visit(f'<!doctype html><meta charset="utf-8"><link rel="icon" href="data:,">{report._repr_html_()}')
    assert_every_chart_has_marks(page.frames[1], 9)
