"""A calibrator gives the same numbers from arrays, in Polars, from its JSON, and by the formula in the docs."""

import json
import re

import numpy as np
import polars as pl
import pytest
from scipy import optimize, special
from sklearn.metrics import log_loss

import fourfold as ff
from tests.cli.command import SPAM, run
from tests.support import ROOT, binormal, close, example

ROWS = binormal(np.random.default_rng(0), 900)
GRADES = pl.Enum(["a", "b", "c"])
SCORES = {
    "probability": (ROWS["s"], {}, [0, 1e-9, 0.2, 0.55, 0.999, 1]),
    "with certainties": (ROWS["s"].round(1), {}, [0, 0.03, 0.2, 1]),
    "of the other class": (1 - ROWS["s"], {"direction": "lower"}, [0, 0.2, 0.9, 1]),
    "logit": (special.logit(ROWS["s"]), {"scale": "logit"}, [-40, -1, 0.3, 40]),
    "points": ((700 - 300 * ROWS["s"]).round(), {"scale": "raw", "direction": "lower"}, [0, 520, 655.5, 900]),
    "ratings": (pl.Series(np.array(list("abc"))[np.digitize(ROWS["s"], [0.2, 0.4])], dtype=GRADES), {}, list("abc")),
}


@pytest.fixture(scope="module")
def by_the_docs():
    (code,) = re.findall(
        r"(?s)```python\n(import bisect.*?)```", (ROOT / "docs/reference/formats.md").read_text("utf-8")
    )
    assert set(re.findall(r"(?m)^(?:import|from) (\w+)", code)) == {"bisect", "math", "typing"}
    exec(code, names := {})
    return lambda text, scores: [names["calibrated"](json.loads(text), each) for each in scores]


@pytest.mark.parametrize("method", ["logistic", "smooth", "isotonic"])
@pytest.mark.parametrize("kind", SCORES)
def test_the_standard_library_gets_the_same_numbers(kind, method, by_the_docs):
    scores, settings, tried = SCORES[kind]
    ev = ff.evaluate(ROWS.with_columns(s=scores), label="y", score="s", **settings)
    fitted, other = ev.calibrator(method), pl.DataFrame({"s": pl.Series(tried, dtype=scores.dtype, strict=False)})
    expected = pytest.approx(by_the_docs(fitted.to_json(), tried), abs=1e-12)
    assert other.select(ff.Calibrator.from_json(fitted.to_json())("s"))["s"].to_list() == expected
    assert other.select(ev.recalibration(method))["s"].to_list() == expected
    assert fitted(other["s"]).tolist() == expected


@pytest.mark.parametrize("scale", ["probability", "logit"])
def test_the_temperature_has_the_least_log_loss(scale, by_the_docs):
    rng = np.random.default_rng(1)
    logits = rng.normal(0, 3, (800, 4))
    y = (logits / 2 + rng.gumbel(size=logits.shape)).argmax(axis=1)
    scores = logits if scale == "logit" else special.softmax(logits, axis=1)
    fitted = ff.evaluate(label=y, score=ff.classes(scores), scale=scale).calibrator("temperature")
    best = optimize.minimize_scalar(lambda t: log_loss(y, special.softmax(logits / t, axis=1)), bounds=(1, 4)).x
    assert fitted.parameters["temperature"] == close(best, 1e-4)
    np.testing.assert_allclose(fitted(scores[:9]), by_the_docs(fitted.to_json(), scores[:9].tolist()))


@pytest.mark.parametrize("method", ["logistic", "smooth", "isotonic", "temperature"])
def test_a_stored_file_of_version_1_still_opens(method, by_the_docs):
    text = (ROOT / f"tests/data/calibrator-v1-{method}.json").read_text("utf-8")
    scores = [[0.7, 0.2, 0.1], [0.0, 0.5, 0.5]] if method == "temperature" else [0.0, 0.1, 0.6, 1.0]
    np.testing.assert_allclose(ff.Calibrator.from_json(text)(np.array(scores)), by_the_docs(text, scores), atol=1e-12)
    assert json.loads(ff.Calibrator.from_json(text).to_json()) == json.loads(text)


def test_the_command_prints_the_same_file():
    expected = ff.evaluate(example("spam"), label="is_spam", score="pred").calibrator()
    assert ff.Calibrator.from_json(run("calibrator", *SPAM).out).parameters == close(expected.parameters)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"fourfold_calibrator": 2}', "version 2, but only 1 can be read. Upgrade"),
        ('{"method": "logistic"}', "not a calibrator"),
        ("calibrator.json", "text of the file, and not its path"),
        ('{"fourfold_calibrator": 1, "method": "logistic", "scale": "raw", "intercept": 1}', "damaged.*slope"),
    ],
)
def test_a_bad_file_is_refused(text, message):
    with pytest.raises(ff.InputError, match=message):
        ff.Calibrator.from_json(text)
