"""What the settings and the cells of a tally must be like. Both are checked whenever one is opened."""

from collections.abc import Callable, Mapping
from typing import Any, get_args

import pandera.polars as pa
import polars as pl
from pandera.config import ValidationDepth, config_context
from pandera.errors import SchemaError

from fourfold.errors import InputError, listing
from fourfold.inputs.limits import DIGITS
from fourfold.inputs.models import scale_of
from fourfold.inputs.options import is_number
from fourfold.inputs.scoring import Scale
from fourfold.inputs.stacking import AVERAGES

SCORE_TYPES = {"Boolean": pl.Boolean(), "Float16": pl.Float16(), "Float32": pl.Float32(), "Float64": pl.Float64()}
# Sums of floats that are equal on paper may differ by this share.
_ROUNDING = 1e-9


def damaged_settings(settings: Mapping[str, Any]) -> list[str]:
    def is_name(value: object) -> bool:
        return value is None or isinstance(value, str)

    def are_keys(value: object) -> bool:
        known = settings.get("keys")
        return (
            isinstance(value, list)
            and isinstance(known, list)
            and all(isinstance(each, str) and each in known for each in value)
        )

    def for_each_model(test: Callable[[Any], bool]) -> Callable[[Any], bool]:
        return lambda value: all(map(test, value.values())) if isinstance(value, dict) else test(value)

    tests: dict[str, Callable[[Any], bool]] = {
        **dict.fromkeys(("label", "model", "weight", "frequency"), is_name),
        "positive": lambda value: isinstance(value, str | int | float),
        "score": lambda value: (
            isinstance(value, dict) and bool(value) and set(map(str, value.values())) <= {*SCORE_TYPES}
        ),
        "keys": are_keys,
        "by": are_keys,
        "slices": lambda value: isinstance(value, list) and all(map(are_keys, value)),
        "scale": for_each_model(lambda value: value in get_args(Scale)),
        "threshold": for_each_model(lambda value: value is None or is_number(value)),
        "inclusive": lambda value: isinstance(value, bool),
        "missing": lambda value: value in ("raise", "drop", "estimate"),
        "digits": lambda value: value in (None, *range(1, DIGITS.most + 1)),
        "direction": for_each_model(lambda value: value in ("higher", "lower")),
        "fold": are_keys,
        "cluster": lambda value: value is None or are_keys([value]),
        "prevalence": lambda value: value is None or (is_number(value) and 0 < value < 1),
        "classes": lambda value: value is None or (_are_classes(value) and are_keys(["class"])),
    }
    given = {"direction": "higher", "fold": [], "cluster": None, "prevalence": None, "classes": None, **settings}
    return [name for name, test in tests.items() if name not in given or not test(given[name])]


def _are_classes(value: object) -> bool:
    if not (isinstance(value, dict) and isinstance(names := value.get("names"), list)):
        return False
    are_distinct = all(isinstance(name, str) for name in names) and len({*names, *AVERAGES}) == len(names) + len(
        AVERAGES
    )
    return are_distinct and len(names) > 1 and all(isinstance(value.get(key), bool) for key in ("multilabel", "picks"))


def require_sound(cells: pl.DataFrame, settings: Mapping[str, Any]) -> None:
    try:
        # pandera's environment switches may not turn the checks off.
        with config_context(validation_enabled=True, validation_depth=ValidationDepth.SCHEMA_AND_DATA):
            _schema(cells, settings).validate(cells)
    except SchemaError as error:
        raise InputError(f"A tally is damaged: {error.check.error}. Tally the rows again.") from None


def _schema(cells: pl.DataFrame, settings: Mapping[str, Any]) -> pa.DataFrameSchema:
    def check(holds: pl.Expr, error: str) -> pa.Check:
        return pa.Check(lambda data: data.lazyframe.select(holds.fill_null(False)), error=error)

    return pa.DataFrameSchema(checks=[check(*each) for each in _rules(cells, settings)])


def _rules(cells: pl.DataFrame, settings: Mapping[str, Any]) -> list[tuple[pl.Expr, str]]:
    """What holds for each cell, and what to say where it does not."""
    model, weight, is_dropped = pl.col("model").cast(pl.String), pl.col("weight"), pl.col("dropped")
    low, high, lacks_label = pl.col("score_min"), pl.col("score_max"), pl.col("positive").is_null()
    models = cells.select(model.drop_nulls().unique()).to_series()
    types = (
        settings["score"]
        if settings["model"] is None
        else dict.fromkeys(models, next(iter(settings["score"].values())))
    )
    # A hard decision is no probability, and the losses stored for it are never read.
    scales = {name: "raw" if types.get(name) == "Boolean" else scale_of(settings["scale"], name) for name in models}
    scale = model.replace_strict(scales, default=None, return_dtype=pl.String)

    def is_amount(name: str) -> pl.Expr:
        return (pl.col(name) >= 0) & pl.col(name).is_finite()

    of_all = [
        (is_dropped.is_not_null() & (pl.col("rows") >= 0), "its column 'rows' or 'dropped' is missing or negative"),
        (~(is_dropped | lacks_label) | (settings["missing"] != "raise"), "its column 'positive' has a missing value"),
    ]
    if settings["model"] is None:
        known = list(settings["score"])
        of_all.append((model.is_in(known), f"its column 'model' must hold {listing(known)}, the names in its settings"))
    of_kept = [
        (model.is_not_null(), "its column 'model' has a missing value"),
        (is_amount("weight") & is_amount("weight_squared"), "it has a weight that is missing, negative or not finite"),
        (low.is_finite() & high.is_finite() & (low <= high), "it has a score that is missing or not finite"),
        ((scale != "probability") | ((low >= 0) & (high <= 1)), "it has a probability outside [0, 1]"),
    ]
    if classes := settings.get("classes"):
        of_all.append((pl.col("key:class").is_in(classes["names"]), "it has a class that its settings do not name"))
        of_kept.append((pl.col("flagged").is_not_null() | (not classes["picks"]), "it has a row without 'flagged'"))
    if settings["digits"] is not None:
        fault, most = "its column {!r} has a sum that is missing or impossible", weight * (1 + _ROUNDING)
        of_kept += [
            ((pl.col("cell").is_not_null() & pl.col("flagged").is_not_null()), "it has a row without its cell"),
            ((scale == "raw") | pl.col("probability").is_between(0, most), fault.format("probability")),
            ((scale == "raw") | lacks_label | pl.col("brier").is_between(0, most), fault.format("brier")),
            ((scale == "raw") | lacks_label | is_amount("log_loss"), fault.format("log_loss")),
            (lacks_label | is_amount("hinge_loss"), fault.format("hinge_loss")),
        ]
    return of_all + [(is_dropped | holds, error) for holds, error in of_kept]
