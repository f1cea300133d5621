"""The help of a built-in metric: its declaration's own words and example, around the arguments that it takes."""

import inspect
import textwrap
from collections.abc import Callable
from functools import cache
from typing import Any

_ARGUMENTS = {
    "label": "The true class, as a column's name or an expression.",
    "score": "The model's score, likewise.",
    "beta": "How many times as much recall counts as precision.",
    "weights": 'For ordered classes, "linear" or "quadratic".',
    "fp": "The price of a false alarm.",
    "fn": "The price of a miss.",
    "tp": "The price of a positive that is found.",
    "tn": "The price of a negative that is passed.",
    "max_fpr": "The highest false positive rate to allow.",
    "min_precision": "The lowest precision to allow.",
    "min_recall": "The lowest recall to allow.",
    "standardized": "Whether to rescale the area so that no skill is 0.5.",
    "k": "How many of the highest scores to take.",
    "share": "In place of `k`, the share of the rows to take.",
    "base": "Of the logarithm; 2 gives bits.",
    "eps": "How close to 0 or 1 a probability may come.",
    "bins": "How many bins of equal width, or their edges.",
    "positive": "The positive label, unless it is True or 1.",
    "weight": "A column of sampling or importance weights.",
    "missing": 'Whether a missing value raises an error, or with "drop" leaves its row out.',
    "scale": 'What the scores are: "probability", "logit" or "raw".',
    "threshold": "A number or a column. By default it is 0.5, or 0 for logits.",
    "inclusive": "Whether a score equal to the threshold is flagged.",
    "direction": 'Whether a "higher" or a "lower" score means positive.',
    "value": "A column of what each row is worth to this metric alone, such as its amount of money.",
}
_EXPRESSION = (
    "A Polars expression that is named after the metric, for `select`, `group_by`, `rolling` or `over`.\n"
    "For arrays, call `.compute`. For an interval, list the metric in `Evaluation.metrics`."
)


@cache
def help_for(formula: Callable[..., Any], arguments: tuple[str, ...], is_expression: bool) -> str:
    meaning, prompt, example = (inspect.getdoc(formula) or "").partition(">>>")
    sections = {
        "Args": "\n".join(f"{name}: {_ARGUMENTS[name]}" for name in arguments[0 if is_expression else 2 :]),
        "Returns": _EXPRESSION if is_expression else "A row of `Evaluation.metrics`. It is no expression.",
        "Examples": prompt + example,
    }
    parts = (f"{heading}:\n{textwrap.indent(text, '    ')}" for heading, text in sections.items() if text)
    return "\n\n".join([meaning.strip(), *parts])
