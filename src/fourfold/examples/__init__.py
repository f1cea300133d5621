"""Small tables of real predictions that come with the package."""

from importlib import resources
from typing import Literal

import polars as pl

from fourfold.errors import InputError, suggestion

_NAMES = ("income", "spam", "digits")


def example(name: Literal["income", "spam", "digits"]) -> pl.DataFrame:
    """Get a small table of real predictions to try fourfold on.

    All three derive from data in the UCI Machine Learning Repository, licensed under CC BY 4.0
    (https://creativecommons.org/licenses/by/4.0/). They keep some of its columns, and add the models' scores.

    Args:
        name: Which table.

            - `"income"`: whether each of 16,281 people earns over $50,000, in `income_over_50k`. `p_logistic` and
              `p_hgb` are the probabilities from a logistic regression and from gradient boosting, both trained on
              other people. Beside them stand traits such as `sex`, `race` and `age`, and the census weight `fnlwgt`.
              From *Adult* (Becker and Kohavi, 1996).
            - `"spam"`: whether each of 4,601 emails `is_spam`, and `pred`, a logistic regression that was fitted on
              these same emails. From *Spambase* (Hopkins, Reeber, Forman and Suermondt, 1999).
            - `"digits"`: the handwritten `digit` in each of 1,797 images. `p_logistic` and `p_forest` are lists of ten
              probabilities, from models that were trained on the other four values of `fold`. From *Optical
              Recognition of Handwritten Digits* (Alpaydin and Kaynak, 1998).

    Returns:
        A Polars DataFrame.

    Examples:
        >>> ff.example("spam").columns
        ['is_spam', 'pred']
    """
    if name not in _NAMES:
        raise InputError(f"There is no example named {name!r}. {suggestion(str(name), _NAMES)}")
    return pl.read_parquet(resources.files(__name__).joinpath(f"{name}.parquet").read_bytes())
