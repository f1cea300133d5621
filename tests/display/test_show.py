"""Results laid out for reading: nothing is cut off, and users' text stays text in each form."""

import inspect
import pydoc
import re
from html.parser import HTMLParser

import polars as pl
import pytest
from markdown_it import MarkdownIt
from sklearn import metrics as sk

import fourfold as ff
from tests.laws.modes import Design
from tests.laws.tables import TABLES, outcome
from tests.report.pages import REPORTS

INCOME = ff.example("income")
NAMES = ["a|b *c* <i>", r"50% of \input{x} & $y$", "[1] --z"]


def evaluate(data=INCOME, **roles):
    return ff.evaluate(data, **{"label": "income_over_50k", "score": ["p_logistic", "p_hgb"]} | roles)


def cells_of(html):
    found, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, _: found.append("") if tag in ("td", "th", "caption", "p") else None
    parser.handle_data = lambda text: found.append(found.pop() + text.strip("\n")) if found else None
    parser.feed(html)
    return found


def test_a_summary_has_metrics_down_models_across_and_a_block_for_each_segment():
    blocks = str(evaluate(slices="sex").summary(["roc_auc", "recall"])).split("\n\n")
    women = INCOME.filter(sex="Female")
    heading, header, area, _ = blocks[1].splitlines()
    assert heading == f"sex = Female: {women.height:,} rows, {women['income_over_50k'].sum():,} positive"
    assert header.split() == ["Metric", "p_logistic", "p_hgb"]
    expected = [f"{sk.roc_auc_score(women['income_over_50k'], women[name]):.3f}" for name in ("p_logistic", "p_hgb")]
    assert re.findall(r"(\S+) \(0\.\d+–0\.\d+\)", area) == expected


def test_with_classes_the_averages_come_first_and_then_a_line_for_each():
    digits = ff.example("digits")
    averages, classes, *_ = str(ff.evaluate(digits, label="digit", score=ff.classes("p_forest")).summary()).split(
        "\n\n"
    )
    predicted = digits["p_forest"].list.arg_max()
    assert re.search(rf"Accuracy \(overall\) +{sk.accuracy_score(digits['digit'], predicted):.3f} ", averages)
    assert re.search(rf"F1 \(macro\) +{sk.f1_score(digits['digit'], predicted, average='macro'):.3f} ", averages)
    assert [line.split()[0] for line in classes.splitlines()] == ["Class", *"0123456789"]


@pytest.mark.parametrize("mode", ["weights", "classes", "estimated on a queue", "long data", "folds"])
def test_every_table_is_shown_whole_with_each_interval_beside_its_value(mode):
    evaluation = Design((mode,)).evaluation()
    tables = {
        name: outcome(TABLES[name], evaluation) for name in TABLES if not name.startswith(("sample_size", "top_label"))
    }
    for name, table in tables.items():
        if isinstance(table, pl.DataFrame):
            header, *lines = str(ff.show(table.head(50))).partition("\n\n")[0].splitlines()
            assert len(lines) == min(table.height, 50), name
            assert not {"lower", "upper", "interval"} & set(header.split()), name
            for note in table.head(50).get_column("note", default=pl.Series([], dtype=pl.String)).drop_nulls():
                assert note in str(ff.show(table.head(50))), name
    summary = outcome(ff.Evaluation.summary, evaluation)
    assert all(note in str(summary) for note in summary.frame.filter(metric="recall").head(3)["note"].drop_nulls())


def test_an_interval_stands_beside_the_contrast_that_it_bounds():
    ev = evaluate(score="p_hgb", slices="sex")
    for contrast in ("difference", "ratio"):
        header, first, *_ = cells_of_rows(ff.show(ev.gaps("recall", contrast=contrast)))
        assert [name for name, cell in zip(header, first, strict=True) if re.search(r"\d \(", cell)] == [contrast]
    assert "interval" in cells_of_rows(ff.show(ev.gaps("recall").select("estimate", "lower", "upper")))[0]


def cells_of_rows(shown):
    return [cells_of(line) for line in shown.html.splitlines() if "<tr>" in line]


def test_keys_and_thresholds_are_not_rounded_and_a_near_miss_is_not_its_bound():
    rows = INCOME.with_columns(dose=1.00001 + (pl.col("age") > 40) * 1e-5, year=2026)
    shown = str(ff.show(evaluate(rows, by=["dose", "year"], threshold=0.123456789).confusion()))
    assert ("1.00001 " in shown, " 2026 " in shown, "0.123456789" in shown) == (True, True, True)
    assert "0.928004" in str(ff.show(evaluate(score="p_hgb").check("roc_auc <= 0.928")))


@pytest.fixture(scope="module")
def hostile():
    rows = INCOME.head(300).with_columns(pl.lit(NAMES[2]).alias("g"))
    return evaluate(rows, score={NAMES[0]: "p_hgb", NAMES[1]: "p_logistic"}, slices="g")


@pytest.mark.parametrize("lay_out", [ff.Evaluation.summary, lambda ev: ff.show(ev.metrics())])
def test_users_text_stays_text(hostile, lay_out):
    shown = lay_out(hostile)
    for html in (shown.html, MarkdownIt("js-default").render(shown.markdown)):
        assert set(NAMES[:2]) <= set(cells_of(html))
        assert not re.search("<(i|em)>", html)
    assert not re.search(r"\$[^<]*\$", shown.html)
    assert r"50\% of \textbackslash{}input\{x\} \& \$y\$" in shown.latex
    assert "{[}1{]} -{}-z" in shown.latex


def test_an_evaluation_describes_itself_without_reading_a_row():
    def unread(_):
        raise AssertionError

    scan = INCOME.lazy().map_batches(unread)
    ev = evaluate(scan, threshold={"p_logistic": 0.3, "p_hgb": 0.4}, weight="fnlwgt", slices="sex")
    for part in ("not read yet", "score ≥ 0.3 for p_logistic; score ≥ 0.4 for p_hgb", "fnlwgt"):
        assert part in repr(ev)
    assert ("compare()" in ev._repr_html_(), "changes()" in ev._repr_html_()) == (True, False)
    assert "16,281" in repr(evaluate())


@pytest.mark.parametrize("name", ["income", "spam"])
def test_an_example_is_the_file_of_that_name(name):
    assert ff.example(name).equals(pl.read_csv(REPORTS / name / f"{name}.csv"))


def test_bad_input_is_named():
    with pytest.raises(ff.InputError, match="Did you mean 'income'"):
        ff.example("incom")
    with pytest.raises(ff.InputError, match=r"such as ev\.metrics\(\), not Evaluation"):
        ff.show(evaluate())
    with pytest.raises(ff.InputError, match="rows to show"):
        ff.show(pl.select(n=pl.int_range(100_001)))


def public_functions():
    found = {name: getattr(ff, name) for name in ff.__all__ if inspect.isroutine(getattr(ff, name))}
    for kind in (ff.Evaluation, type(evaluate().plot), ff.Calibrator, ff.Report, ff.Metric):
        members = inspect.getmembers(kind, inspect.isroutine)
        found |= {f"{kind.__name__}.{name}": each for name, each in members if not name.startswith("_")}
    return found


@pytest.mark.parametrize("name", public_functions())
def test_help_explains_each_argument_and_has_an_example(name):
    function = public_functions()[name]
    text, is_row = inspect.getdoc(function), name in ("coverage", "top_k_accuracy")
    arguments = set(inspect.signature(function).parameters) - {"self", *("label", "score") * is_row}
    assert set(re.findall(r"(?m)^    \**(\w+): ", text.partition("Args:")[2].partition("\n\n")[0])) == arguments
    assert ">>>" in text
    assert "Returns:" in text or name.startswith("Plots.")
    assert max(map(len, pydoc.render_doc(function, renderer=pydoc.plaintext).splitlines())) < 900
