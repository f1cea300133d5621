"""The fix that an error suggests runs as written, and gives the right number."""

import datetime as dt
import re

import numpy as np
import pandas as pd
import polars as pl
import pytest

import fourfold as ff
from tests.support import P, Y, auc, close

SPAM = ["spam" if y else "ham" for y in Y]
RATINGS = ["high", "low", "mid", "mid", "high", "low"]
THREE = np.array([[(1 - p) / 2, (1 - p) / 2, p] for p in P])
COLUMN = r"pl\.(?:col\('\w+'\)|Series\(\w+\))"
EXPRESSION = rf"{COLUMN}(?: == '?\w+'?|\.cast\(pl\.Enum\(.*?\]\)\)|(?:\.[\w.]+\([\w.]*\))+)"

# The labels, the scores, other settings, which of the message's expressions to try, its role, and the AUC.
FIXES = {
    "numbers as text": (Y, [str(p) for p in P], {}, 0, "score", 8 / 9),
    "numbers as categories": (Y, pl.Series([str(p) for p in P], dtype=pl.Categorical), {}, 0, "score", 8 / 9),
    "ratings": (Y, RATINGS, {}, 2, "score", 17 / 18),
    "ratings as categories": (Y, pl.Series(RATINGS, dtype=pl.Categorical), {}, 2, "score", 17 / 18),
    "a pair for labels in words": (SPAM, [[1 - p, p] for p in P], {"positive": "spam"}, 0, "score", 8 / 9),
    "a pair whose first class is positive": (
        [2 - y for y in Y],
        [[p, 1 - p] for p in P],
        {"positive": 1},
        0,
        "score",
        8 / 9,
    ),
    "a pair of logits": (Y, np.array([[-9 * p, 9 * p] for p in P]), {"scale": "logit"}, 0, "score", 8 / 9),
    "labels in lists": ([[y] for y in Y], P, {}, 0, "label", 8 / 9),
    "one-hot labels": (np.eye(2)[Y], P, {}, 0, "label", 8 / 9),
}


def advised(y, p, as_arrays, table=auc, **settings):
    """Evaluate, as a table or as arrays."""
    if as_arrays:
        return table(ff.evaluate(**{"label": y, "score": p, **settings}))
    return table(ff.evaluate({"y": y, "p": p}, **{"label": "y", "score": "p", **settings}))


def suggested(y, p, as_arrays, which=0, **settings):
    with pytest.raises(ff.InputError) as error:
        advised(y, p, as_arrays, **settings)
    return eval(re.findall(EXPRESSION, str(error.value))[which], {"pl": pl, "label": y, "score": p})


@pytest.fixture(params=[False, True], ids=["table", "arrays"])
def as_arrays(request):
    return request.param


@pytest.mark.parametrize("case", FIXES.values(), ids=FIXES)
def test_an_expression_that_is_spelled_out(case, as_arrays):
    y, p, settings, which, role, expected = case
    fix = suggested(y, p, as_arrays, which, **settings)
    assert advised(y, p, as_arrays, **settings, **{role: fix}) == close(expected)


def test_predicted_classes_as_text(as_arrays):
    predicted = ["spam", "ham", "ham", "spam", "spam", "ham"]
    fix = suggested(SPAM, predicted, as_arrays, 1, positive="spam")
    table = advised(SPAM, predicted, as_arrays, ff.Evaluation.confusion, positive="spam", score=fix)
    assert table["tp", "fp"].row(0) == (2, 1)


def test_several_classes_lead_to_one_class_and_its_own_score(as_arrays):
    y = [2, 0, 2, 1, 2, 0]
    score = suggested(y, THREE, as_arrays, positive=2)
    label = suggested(y, THREE, as_arrays, positive=2, score=score)
    assert advised(y, THREE, as_arrays, label=label, score=score) == close(8 / 9)


@pytest.mark.parametrize(
    ("y", "p", "written", "settings"),
    [
        (Y, [10 * p for p in P], 'scale="raw"', {"scale": "raw"}),
        ([*Y, None], [*P, 0.5], 'missing="drop"', {"missing": "drop"}),
        (SPAM, P, "`positive=`", {"positive": "spam"}),
        ([y + 1 for y in Y], P, "`positive=`", {"positive": 2}),
    ],
)
def test_an_option_that_is_named(y, p, written, settings, as_arrays):
    with pytest.raises(ff.InputError, match=written):
        advised(y, p, as_arrays)
    assert advised(y, p, as_arrays, **settings) == close(8 / 9)


def test_both_ways_to_pair_pandas_rows():
    label, shuffled = pd.Series(Y), pd.Series(P)[::-1]
    for score, which in ((pd.Series(P, index=range(10, 16)), 0), (shuffled, 1)):
        with pytest.raises(ff.InputError) as error:
            ff.roc_auc.compute(label, score)
        fix = re.findall(r"score\.\w+\([\w.]*\)", str(error.value))[which]
        assert ff.roc_auc.compute(label, eval(fix, {"label": label, "score": score})) == close(8 / 9)


def test_dates_to_band():
    rows = pl.DataFrame({"day": ["2024-01-03"]})
    with pytest.raises(ff.InputError) as error:
        rows.select(ff.bands("day", "1w"))
    dated = rows.select(eval(re.search(EXPRESSION, str(error.value))[0]))
    with pytest.raises(ff.InputError) as error:
        dated.select(ff.bands("day", 4))
    assert dated.select(eval(re.search(r"ff\.bands\(.*?\)", str(error.value))[0])).item() == dt.date(2024, 1, 1)
