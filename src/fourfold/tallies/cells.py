"""From a table and its roles to a tally, and from a tally's cells back to a study."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import polars as pl

from fourfold.data.dataset import Reduction, Study
from fourfold.data.groups import as_text
from fourfold.data.sample import unsigned_zero
from fourfold.errors import InputError
from fourfold.inputs.columns import find, find_key
from fourfold.inputs.rules import LabelRole
from fourfold.inputs.spec import Input, Roles
from fourfold.tallies.engines import Engine
from fourfold.tallies.reduction import KEPT, WEIGHTLESS, reduced
from fourfold.tallies.stored import COLUMNS, KEY, POOLED_SUMS, merged, stamped

_SCORE_TYPES = {"Boolean": pl.Boolean(), "Float16": pl.Float16(), "Float32": pl.Float32(), "Float64": pl.Float64()}


def tally_of(engine: Engine, roles: Roles, digits: int | None) -> pl.DataFrame:
    keys = _keys(roles)
    tables = [_stored(reduced(engine, roles, model, digits), roles, keys, model) for model in roles.scores]
    if tables[0].is_empty():
        raise InputError("The table has no rows, or none with a weight. Check the filter or the file that made it.")
    return stamped(merged(pl.concat(tables)), _settings(roles, list(keys), digits))


def _keys(roles: Roles) -> dict[str, str]:
    """The internal column of each `by` and slice column, by the user's name."""
    keys: dict[str, str] = {}
    for internal in (*roles.by, *(column for crossed in roles.slices.values() for column in crossed)):
        field = roles.inputs[internal].field
        if not roles.inputs[keys.setdefault(field.name, internal)].field.expr.meta.eq(field.expr):
            raise InputError(f"Two different keys are named {field.name!r}. Rename one with .alias().")
    return keys


def _stored(cells: pl.DataFrame, roles: Roles, keys: Mapping[str, str], model: str) -> pl.DataFrame:
    """Give every engine's cells the same columns and types. Dropped rows leave only their number."""

    def key(internal: str) -> pl.Expr:
        return find_key(cells.schema, internal, "by").expr.cast(roles.inputs[internal].field.dtype)

    is_text = cells.schema["label"] in (pl.String, pl.Categorical, pl.Enum)
    known = {name: pl.col(name) for name in cells.columns} | {
        "label": pl.col("label") if is_text else unsigned_zero(pl.col("label").cast(pl.Float64))
    }
    known.setdefault("weight", pl.col("rows"))
    known.setdefault("weight_squared", pl.col("rows"))
    is_kept = pl.col("state") == KEPT
    return cells.filter(pl.col("state") != WEIGHTLESS).select(
        (key("model") if roles.is_long else pl.lit(model)).alias("model"),
        *(key(internal).alias(KEY + name) for name, internal in keys.items()),
        *(
            pl.when(is_kept | (name == "rows")).then(known.get(name, pl.lit(None)).cast(dtype)).alias(name)
            for name, dtype in COLUMNS.items()
        ),
    )


def _settings(roles: Roles, keys: list[str], digits: int | None) -> dict[str, Any]:
    label, threshold = roles.inputs["label"].role, roles.threshold
    assert isinstance(label, LabelRole)
    types = {model: str(roles.inputs[column].field.dtype) for model, column in roles.scores.items()}
    if isinstance(threshold, Mapping):
        threshold = {model: float(value) for model, value in threshold.items()}
    else:
        threshold = roles.scoring(pl.Float64(), None).threshold
    return {
        "label": label.name,
        "positive": label.positive,
        "score": {model: dtype if dtype in _SCORE_TYPES else "Float64" for model, dtype in types.items()},
        "model": roles.name("model"),
        "keys": keys,
        "by": [roles.name(column) for column in roles.by],
        "slices": [[roles.name(column) for column in crossed] for crossed in roles.slices.values()],
        "scale": roles.scale,
        "threshold": threshold,
        "inclusive": roles.inclusive,
        "weight": roles.name("weight"),
        "frequency": roles.name("count"),
        "missing": roles.missing,
        "digits": digits,
    }


def study_of(cells: pl.DataFrame, settings: Mapping[str, Any], level: float) -> Study:
    """A cell is a row with a frequency, so everything that works on rows works on cells."""
    is_long = settings["model"] is not None
    lost = cells.filter(pl.col("positive").is_null())
    dropped = int(lost["rows"].sum()) // (1 if is_long else len(settings["score"]))
    cells = cells.filter(pl.col("positive").is_not_null())
    if cells.is_empty():
        raise InputError("No rows are left: each has a missing value, or a weight or frequency of zero.")
    model = pl.col("model") if is_long else pl.col("model").cast(pl.Enum(list(settings["score"])))
    own = {"model": model, "label": pl.col("positive"), "count": pl.col("rows"), "score": pl.col("score_min")}
    carried = {}
    if settings["weight"] is not None:
        own["weight"], carried["square"] = pl.col("weight") / pl.col("rows"), pl.col("weight_squared")
    if settings["digits"] is not None:
        own["score"], pooled = _pooled(settings["inclusive"])
        carried |= pooled
    # The keys get the user's names back, so the other columns hide behind a prefix that none of those has.
    prefix = "_" * (1 + max(map(len, settings["keys"]), default=0))
    keys = cells.select(pl.selectors.starts_with(KEY).name.map(lambda name: name.removeprefix(KEY)))
    source = cells.select(value.alias(prefix + name) for name, value in (own | carried).items()).with_columns(keys)

    def column(name: str, called: str) -> pl.Expr:
        return pl.col(prefix + name).alias(called)

    roles = Roles.resolve(
        source.schema,
        label=column("label", settings["label"]),
        score=column("score", "score"),
        model=column("model", settings["model"] or "model"),
        frequency=column("count", settings["frequency"] or "rows"),
        weight=column("weight", settings["weight"]) if "weight" in own else None,
        slices=[tuple(crossed) for crossed in settings["slices"]],
        **{name: settings[name] for name in ("by", "scale", "threshold", "inclusive")},
    )
    extras = {name: Input(find(source.schema, prefix + name, name)) for name in carried}
    roles = replace(roles, inputs={**roles.inputs, **extras})
    types = {name: _SCORE_TYPES[dtype] for name, dtype in settings["score"].items()}
    if is_long:
        names = cells.select(as_text("model", cells.schema["model"]).unique()).to_series()
        types = dict.fromkeys(names, *types.values())
    return Study(source, roles, level, Reduction(types, dropped, settings["digits"], keys.schema))


def _pooled(inclusive: bool) -> tuple[pl.Expr, dict[str, pl.Expr]]:
    """The score that stands for a cell, and what else is known of the cell's rows.

    The cell's lowest score (its highest, for `>`) is a real threshold at which the counts are exact.
    """
    lowest, highest = (edge.over("model", "cell", "flagged") for edge in (pl.min("score_min"), pl.max("score_max")))
    means = {f"pooled {name}": pl.col(name) / pl.col("weight") for name in POOLED_SUMS}
    in_bits = {"pooled log_loss(base=2)": means["pooled log_loss"] / math.log(2)}
    return lowest if inclusive else highest, means | in_bits | {"pooled spread": lowest < highest}
