"""Figures for a paper: their words, the areas in their legends, and their bands."""

import inspect
import re
from html import unescape

import polars as pl
import pytest
import vl_convert
from sklearn import metrics as sk

import fourfold as ff

ROWS = ff.example("income").head(2000).with_columns(week=pl.int_range(pl.len()) % 4)
MODELS = ["p_logistic", "p_hgb"]
EV = ff.evaluate(ROWS, label="income_over_50k", score=MODELS, slices="sex")
BY_WEEK = ff.evaluate(ROWS, label="income_over_50k", score=MODELS, slices="sex", by="week")


def words_in(chart):
    return [
        unescape(each) for each in re.findall(r"<text[^>]*>([^<]+)</text>", vl_convert.vegalite_to_svg(chart.to_dict()))
    ]


@pytest.mark.parametrize(
    ("kind", "name", "area"),
    [("roc", "ROC AUC", sk.roc_auc_score), ("pr", "Average precision", sk.average_precision_score)],
)
@pytest.mark.parametrize("sliced", [None, "sex"])
def test_the_legend_of_each_panel_gives_each_area_with_its_interval(kind, name, area, sliced):
    found = re.findall(
        rf"(\w+): {name} (\S+) \(0\.\d+–0\.\d+\)", "\n".join(words_in(getattr(EV.plot, kind)(slice=sliced)))
    )
    panels = ROWS.sort("sex").partition_by("sex") if sliced else [ROWS]
    expected = [(model, area(rows["income_over_50k"], rows[model])) for rows in panels for model in MODELS]
    assert found == [
        (model, f"{value:.{len(shown) - 2}f}") for (model, value), (_, shown) in zip(expected, found, strict=True)
    ]


@pytest.mark.parametrize("kind", [name for name in dir(EV.plot) if not name.startswith("_")])
def test_every_word_of_every_chart_can_be_replaced(kind):
    draw = getattr((BY_WEEK if kind in ("trend", "forest") else EV).plot, kind)
    own = {"over": "week"} if "over" in inspect.signature(draw).parameters else {}
    before = {each for each in words_in(draw(**own)) if re.search("[a-z]{3}", each) and not re.search(r"\d", each)}
    words = {word: f"Wort {'ABCDEFGHIJKLMNOP'[number]}" for number, word in enumerate(before)}
    after = set(words_in(draw(**own, words=words)))
    assert before
    assert (after & before, set(words.values()) - after) == (set(), set())


def test_the_names_in_a_legend_can_be_replaced_too():
    shown = words_in(EV.plot.roc(words={"p_hgb": "Boosting", "ROC AUC": "C-statistic"}))
    assert any(each.startswith("Boosting: C-statistic 0.9") for each in shown)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ({"recall": "x"}, "none of the `words` 'recall'. Did you mean 'Recall'"),
        ({"p_hgb": "p_logistic"}, "one name"),
        (["Recall"], "maps text to text"),
    ],
)
def test_words_that_cannot_be_replaced_are_refused(words, message):
    with pytest.raises(ff.InputError, match=message):
        EV.plot.roc(words=words)


def test_the_band_of_the_precision_recall_chart_is_that_of_the_table():
    drawn = EV.plot.pr(interval=True).data.filter(pl.col("recall") > 0)
    table = EV.pr_curve(interval=True).filter(slice="overall")
    both = drawn.join(table, ["model", "threshold"])
    assert both.height == drawn.height > 100
    assert both.select("lower", "upper").to_numpy() == pytest.approx(
        both.select("lower_right", "upper_right").to_numpy()
    )
