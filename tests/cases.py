"""Awkward inputs and their right answers, for every way in."""

import math
from typing import Any

import numpy as np
import polars as pl

import fourfold as ff

AUC, AP = ff.roc_auc, ff.average_precision
TEXT = {"y": ["fraud", "ok", "fraud", "ok"], "s": [0.9, 0.2, 0.7, 0.4]}
WITH_NAN = {"y": [1, 0, 1, 0], "s": [math.nan, 0.6, 0.4, 0.2]}
RAW = {"y": [0, 1, 0, 1], "s": [40, 42, 41, 43]}
PARTIAL = ff.partial_auc.with_options(max_fpr=0.5)

# The columns, the settings, and each metric with its value.
VALUES: dict[str, tuple[Any, Any, Any]] = {
    "tied top score": (
        {"y": [1, 0, 1, 0, 0, 1], "s": [0.8, 0.8, 0.8, 0.3, 0.3, 0.1]},
        {},
        [(AUC, 5 / 9), (AP, 11 / 18)],
    ),
    "constant model": ({"y": [1, 0, 0, 0, 0], "s": [0.2] * 5}, {}, [(AP, 0.2)]),
    "close is not tied": ({"y": [0, 1], "s": [0.3, np.nextafter(0.3, 1)]}, {}, [(AUC, 1)]),
    "the two zeros are tied": ({"y": [0, 1], "s": [0.0, -0.0]}, {}, [(AUC, 0.5)]),
    "tie across the cut": (
        {"y": [1, 1, 0, 0, 0], "s": [0.9, 0.5, 0.5, 0.5, 0.1]},
        {},
        [(ff.precision_at_k.with_options(k=2), 2 / 3)],
    ),
    "raw scores": (RAW, {"scale": "raw"}, [(AUC, 1)]),
    "signed scores": ({"y": [0, 1, 0, 1], "s": [-3.0, -0.0, 0.0, 2.0]}, {"scale": "raw"}, [(AUC, 7 / 8)]),
    "huge logits": ({"y": [0, 1], "s": [800.0, 800.0]}, {"scale": "logit"}, [(ff.log_loss, 400), (ff.brier, 0.5)]),
    "inverted model": ({"y": [1, 1, 0, 0], "s": [0.1, 0.6, 0.5, 0.9]}, {}, [(AUC, 0.25)]),
    "partial area": (
        {"y": [1, 0, 1, 0, 0, 0], "s": [0.9, 0.8, 0.7, 0.4, 0.3, 0.2]},
        {},
        [(PARTIAL, 3 / 8), (PARTIAL.with_options(standardized=True), 5 / 6)],
    ),
    "only negatives": ({"y": [0, 0, 0], "s": [0.2, 0.5, 0.7]}, {}, [(AUC, None), (AP, None)]),
    "only positives": ({"y": [1, 1, 1], "s": [0.2, 0.5, 0.7]}, {}, [(AUC, None), (AP, 1)]),
    "one class, still defined": ({"y": [1, 1], "s": [0.8, 0.5]}, {}, [(ff.log_loss, 0.458145), (ff.brier, 0.145)]),
    "nothing flagged": (
        {"y": [1, 0, 1], "s": [0.4, 0.3, 0.2]},
        {},
        [(ff.precision, None), (ff.recall, 0), (ff.f1, 0), (ff.mcc, None)],
    ),
    "certain miss": ({"y": [0, 1], "s": [1.0, 0.5]}, {}, [(ff.log_loss, 18.368400)]),
    "certain miss in Float32": (
        {"y": [0, 1], "s": pl.Series([1, 0.5], dtype=pl.Float32)},
        {},
        [(ff.log_loss, 18.368400)],
    ),
    "Float32 on the threshold": (
        {"y": [1, 1], "s": pl.Series([0.7, 0.6], dtype=pl.Float32)},
        {"threshold": 0.7},
        [(ff.recall, 0.5)],
    ),
    "score on the threshold": ({"y": [1, 0, 1, 0], "s": [0.5, 0.5, 0.9, 0.1]}, {}, [(ff.precision, 2 / 3)]),
    "hard decisions": ({"y": [1, 0, 1, 0], "s": [True, True, True, False]}, {}, [(ff.precision, 2 / 3)]),
    "NaN dropped": (WITH_NAN, {"missing": "drop"}, [(AUC, 0.5), (ff.recall, 0)]),
    "null label dropped": (
        {"y": [1, None, 0], "s": [0.9, 0.95, 0.1]},
        {"missing": "drop"},
        [(AUC, 1), (ff.brier, 0.01)],
    ),
    "zero weight": (
        {"y": [0, 1, 0, 1], "s": [0.9, 0.7, 0.5, 0.3], "w": [0, 2, 1, 1]},
        {"weight": "w"},
        [(AP, 11 / 12)],
    ),
    "text labels": (TEXT, {"positive": "fraud"}, [(AUC, 1)]),
    "labels -1 and 1": ({"y": [-1, 1, -1, 1], "s": [0.1, 0.9, 0.6, 0.4]}, {}, [(AUC, 0.75), (ff.log_loss, 0.510826)]),
    "bins include their ends": ({"y": [0, 1, 1, 0], "s": [0.0, 0.05, 0.92, 1.0]}, {}, [(ff.ece, 0.4675)]),
    "bin edges are exact": ({"y": [0, 1, 0], "s": [0.25, 0.3, 0.35]}, {}, [(ff.ece, 0.2)]),
}

# The columns, the settings, and what the error says.
REFUSED = {
    "not probabilities": (RAW, {}, "Score 's' must be a probability.*holds 4.*scale"),
    "NaN score": (WITH_NAN, {}, "Score 's' is missing.*drop"),
    "null label": ({"y": [1, None], "s": [0.9, 0.1]}, {}, "Label 'y' is missing"),
    "NaN label": ({"y": [1.0, math.nan, 0.0], "s": [0.9, 0.5, 0.1]}, {}, "Label 'y' is missing"),
    "infinite score": ({"y": [1, 0], "s": [math.inf, 0.1]}, {"scale": "logit", "missing": "drop"}, "must be finite"),
    "negative weight": (
        {"y": [1, 1, 0], "s": [0.9, 0.1, 0.5], "w": [2, -1, 1]},
        {"weight": "w"},
        "'w' must not be negative.*-1",
    ),
    "text labels": (TEXT, {}, "positive="),
    "mistyped positive": (TEXT, {"positive": "Fraud"}, "'Fraud', but holds 'fraud' and 'ok'"),
    "positive of another type": (TEXT, {"positive": 1}, "must be text"),
    "third label": ({"y": [0, 1, 2], "s": [0.1, 0.2, 0.3]}, {}, r"label=pl.col\('y'\) == 1"),
    "both 0 and -1": ({"y": [0, 1, -1], "s": [0.1, 0.2, 0.3]}, {}, "holds -1 and 0"),
    "labels 1 and 2": ({"y": [1, 2], "s": [0.1, 0.2]}, {}, "holds 2.*positive="),
    "soft label": ({"y": [1.0, 0.7], "s": [0.1, 0.2]}, {}, "holds 0.7"),
    "text score": ({"y": [1, 0], "s": ["0.9", "0.1"]}, {}, "'s' must be numeric"),
}
