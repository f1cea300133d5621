"""Write the tables that `ff.example` gives. Needs scikit-learn."""

from pathlib import Path

import numpy as np
import polars as pl
from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import PredefinedSplit, cross_val_predict

here = Path(__file__).parent
pixels, digit = load_digits(return_X_y=True)
fold = np.arange(len(digit)) * 5 // len(digit)
models = {"p_logistic": LogisticRegression(solver="newton-cg"), "p_forest": RandomForestClassifier(random_state=0)}
scores = {
    name: cross_val_predict(model, pixels, digit, cv=PredefinedSplit(fold), method="predict_proba").tolist()
    for name, model in models.items()
}
tables = {
    "income": pl.read_csv(here / "income/income.csv"),
    "spam": pl.read_csv(here / "spam/spam.csv"),
    "digits": pl.DataFrame({"digit": digit, "fold": fold, **scores}),
}
for name, table in tables.items():
    table.write_parquet(here.parent / f"src/fourfold/examples/{name}.parquet", compression_level=22)
