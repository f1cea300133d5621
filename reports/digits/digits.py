"""Two models of handwritten digits, compared in three repeats of a five-fold cross-validation."""

from pathlib import Path

import polars as pl
from sklearn.datasets import load_digits
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import RepeatedStratifiedKFold

import fourfold as ff

pixels, digits = load_digits(return_X_y=True)
models = {
    "Discriminant": LinearDiscriminantAnalysis(solver="lsqr", shrinkage=0.1),
    "Logistic": LogisticRegression(C=0.1, solver="newton-cg"),
}
splits = RepeatedStratifiedKFold(n_splits=5, n_repeats=3, random_state=0).split(pixels, digits)
held_out = pl.concat(
    pl.DataFrame(
        {"repeat": number // 5, "fold": number % 5, "image": test, "digit": digits[test]}
        | {name: model.fit(pixels[train], digits[train]).predict_proba(pixels[test]) for name, model in models.items()}
    )
    for number, (train, test) in enumerate(splits)
)

ev = ff.evaluate(
    held_out,
    label="digit",
    score={name: ff.classes(name) for name in models},
    fold=["repeat", "fold"],
    row_id="image",
)
print(ev.compare(["f1", "log_loss"]).filter(pl.col("class") == "(macro)").select("metric", "difference", "p_value"))
ev.report(Path(__file__).with_name("report.html"), title="Which digit is it?")
