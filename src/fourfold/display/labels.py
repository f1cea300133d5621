"""Metrics' names and meanings as they are printed."""

import inspect

from fourfold.display.text import visible
from fourfold.metrics.catalog import NAMED
from fourfold.metrics.declaration import Metric, definition_of

_SPELLINGS = {
    "roc_auc": "ROC AUC",
    "partial_auc": "Partial AUC",
    "fpr": "False positive rate",
    "fnr": "False negative rate",
    "recall_at_fpr": "Recall at FPR",
    "observed_expected": "Observed / expected",
    "brier": "Brier score",
    "youden_j": "Youden’s J",
    "lr_positive": "LR+",
    "lr_negative": "LR−",
    "fbeta": "F-beta",
    "top_k_accuracy": "Top-k accuracy",
    "brier_skill": "Scaled Brier score",
} | {name: name.upper() for name in ("npv", "ppv", "tpr", "tnr", "mcc", "ks", "ece", "ici", "psi")}


def label_of(metric: Metric[...]) -> str:
    """A built-in's name as it is printed; a user's own name as they gave it."""
    name, bracket, options = metric.name.partition("(")
    if name not in NAMED or definition_of(NAMED[name]) is not definition_of(metric):
        return visible(metric.name)
    return visible(f"{_SPELLINGS.get(name, name.replace('_', ' ').capitalize())} {bracket}{options}".strip())


def meaning_of(metric: Metric[...]) -> str:
    """The first paragraph of its declaration, in a reader's words."""
    first_paragraph = (inspect.getdoc(definition_of(metric).formula) or "").partition("\n\n")[0]
    return " ".join(first_paragraph.replace("`", "").replace("Null ", "Undefined ").split())
