"""The report in real Chromium, and once in Firefox. Run with `nox -s browser`."""

import shutil

import polars as pl
import pytest
from playwright.sync_api import sync_playwright

import fourfold as ff
from tests.browser.firefox import firefox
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


@pytest.fixture(scope="module")
def crowded():
    """Twelve models with long names."""
    scores = {f"a long name of model {n}": ff.sigmoid(pl.col("logit") + n * pl.col("random")) for n in range(12)}
    return ff.evaluate(predictions(), label="y", score=scores, slices="group").report().html


def clipped(page):
    return page.eval_on_selector_all(
        ".scroll", "all => all.filter(each => each.scrollWidth > each.clientWidth + 1).map(each => each.ariaLabel)"
    )


def confusion(model, threshold):
    table = ff.evaluate(INCOME, label="income_over_50k", score=model, threshold=threshold).confusion()
    return [f"{table[cell].item():,}" for cell in ("tp", "fn", "fp", "tn")]


def counts(page):
    return page.locator(".stop:visible .fourfold tr:not(.totals) b").all_inner_texts()


def settle(page):
    page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
    page.wait_for_selector("body[aria-busy=false]", timeout=60_000)


def assert_every_chart_has_marks(page, least):
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    settle(page)
    # Reference lines and markers are grey, so only data has a model's colour.
    coloured = ".role-mark :is([fill='#0072b2'], [stroke='#0072b2'], [fill='#d55e00'], [stroke='#d55e00'])"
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
        keys = ["Shift", "PageUp", "PageUp", "End", "Home", "PageUp"]
        for key in keys:
            stop.locator("[type=range]").press(key)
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


def test_a_threshold_a_number_of_alerts_or_a_precision_can_be_typed(visit, income):
    page = visit(income)
    stop = page.locator(".stop:visible")
    stop.locator("[data-seek=threshold]").fill("0.37")
    assert counts(page) == confusion("p_hgb", 0.37)
    stop.locator("[data-seek=threshold]").fill("0.371234")
    assert "nearest" in stop.locator("output").inner_text()
    stop.locator("[data-seek=alerts]").fill("1,500")
    # Two rows tie at the 1,500th place.
    top = INCOME.filter(pl.col("p_hgb").rank("max", descending=True) <= 1500)
    hits = top["income_over_50k"].sum()
    assert stop.locator(".sentence").inner_text().startswith(f"{top.height:,} of 16,281 rows flagged, with {hits:,} of")
    stop.locator("[data-seek=precision]").fill("90%")
    tp, _, fp, _ = (int(each.replace(",", "")) for each in counts(page))
    assert 0.9 <= tp / (tp + fp) < 0.905


def test_a_link_opens_its_model_and_after_back_the_counts_are_the_chosen_ones(visit, income):
    page = visit(income)
    assert counts(page) == confusion("p_hgb", 0.5)
    page.evaluate("document.querySelectorAll('#summary details').forEach(each => each.open = true)")
    page.locator(".findings a[data-model='0']").first.click()
    assert counts(page) == confusion("p_logistic", 0.5)
    page.goto("about:blank")
    page.go_back()
    settle(page)
    chosen = MODELS[int(page.locator("[name=explored]:checked").input_value())]
    assert counts(page) == confusion(chosen, 0.5)


def test_every_segment_can_be_found_and_sorted_by_either_model(visit):
    data = predictions(20_000).with_columns(shop=pl.format("shop {}", pl.col("id") % 200))
    ev = ff.evaluate(data, label="y", score=["good", "noisy"], slices="shop")
    page, losses = visit(ev.report().html), ev.metrics("log_loss").sort("estimate", descending=True)
    names = page.locator(".segments tbody th bdi")
    settle(page)
    page.locator(".segments th button", has_text="Log loss").dblclick()
    for model in ("good", "noisy"):
        page.select_option("[data-sorter]", label=model)
        assert names.first.inner_text() in losses.filter(model=model)["segment"][:2]
    page.fill("[type=search]", "shop 99")
    assert names.all_inner_texts() == ["shop 99"]
    assert page.locator(".segments tbody tr").count() == 2


def test_no_table_is_clipped_on_a_laptop_or_on_paper(visit, crowded):
    page = visit(crowded, viewport={"width": 1280, "height": 800})
    assert clipped(page) == []
    # The width of A4 within its margins.
    page.set_viewport_size({"width": 718, "height": 1000})
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    page.emulate_media(media="print")
    settle(page)
    ends = page.eval_on_selector_all("table", "all => all.map(each => each.getBoundingClientRect().right)")
    assert len(ends) > 20
    assert max(ends) <= 719


def test_a_phone_shows_every_model_and_names_the_reference(visit, income, crowded):
    for html in (income, crowded):
        page = visit(html, viewport={"width": 390, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        assert not {"Metrics", "Paired differences", "The highest scores"} & set(clipped(page))
        assert " minus " in page.locator("#models h4:visible").first.inner_text()


def test_firefox_draws_the_charts_and_keeps_counts_with_their_model_after_back(income, tmp_path):
    def found(selector, value="textContent"):
        return tab.evaluate(f"[...document.querySelectorAll(`{selector}`)].map(each => each.{value})")

    (path := tmp_path / "report.html").write_text(income, "utf-8")
    settled = "new Promise(done => setInterval(() => document.body.ariaBusy === 'false' && done(), 200))"
    cells = ".stop:not([hidden]) .fourfold tr:not(.totals) b"
    with firefox(tmp_path) as tab:
        tab.goto(path.as_uri())
        tab.evaluate(settled)
        marks = found("#explorer .chart, #ranking .chart", "querySelectorAll('.role-mark path').length")
        assert len(marks) == 7
        assert all(marks)
        found("[name=explored][value='0']", "click()")
        assert found(cells) == confusion("p_logistic", 0.5)
        tab.goto("about:blank")
        tab.back()
        tab.evaluate(settled)
        assert found(cells) == confusion(MODELS[int(found("[name=explored]:checked", "value")[0])], 0.5)


def test_a_typed_value_is_read_as_it_was_meant_and_a_refused_one_moves_nothing(visit, income):
    page = visit(income)
    stop, found = page.locator(".stop:visible"), []
    for typed in ("90%", "0.9", "90"):
        stop.locator("[data-seek=precision]").fill(typed)
        found.append(counts(page))
    assert found[0] == found[1] == found[2]
    stop.locator("[data-seek=alerts]").fill("10%")
    tp, _, fp, _ = (int(each.replace(",", "")) for each in counts(page))
    assert 0.095 < (tp + fp) / INCOME.height <= 0.1
    before = counts(page)
    for box, typed in (("threshold", "abc"), ("precision", "250%"), ("alerts", "-3")):
        stop.locator(f"[data-seek={box}]").fill(typed)
        assert counts(page) == before


def test_the_search_ignores_accents_and_reaches_the_middle_of_a_long_name(visit):
    long = f"{'a' * 80} needle {'z' * 80}"
    names = pl.lit(pl.Series(["Café", long, *(f"shop {n}" for n in range(38))]))
    data = predictions(4000).with_columns(shop=names.gather(pl.col("id") % 40))
    page = visit(ff.evaluate(data, label="y", score="good", slices="shop").report().html)
    settle(page)
    for typed, start in (("cafe", "Café"), ("needle", "aaa")):
        page.fill("[type=search]", typed)
        (shown,) = page.locator(".segments tbody th bdi").all_inner_texts()
        assert shown.startswith(start)
