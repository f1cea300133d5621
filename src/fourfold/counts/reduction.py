"""Reduce rows inside the engine that holds them, with the input rules checked in the same pass.

Lazy tables and tallies both come through here. It is written with narwhals, for Polars, DuckDB and Spark alike.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass, field, replace
from typing import TYPE_CHECKING, Any

import polars as pl

from fourfold.inputs.columns import Field
from fourfold.inputs.rules import LabelRole, Role, Rule
from fourfold.inputs.scoring import Scoring
from fourfold.inputs.spec import Spec

if TYPE_CHECKING:
    from narwhals import Expr, LazyFrame

# A row's `state` is one of these, or the position from 1 of the first test that it fails.
KEPT, DROPPED, WEIGHTLESS = 0, -1, -2


@dataclass(frozen=True, eq=False)
class Reduction:
    """What a table needs of the rows. Rows of one group and class that it cannot tell apart merge by adding."""

    # For Cells: the scores at which rows must stay apart. None, for Steps, keeps every distinct score.
    cuts: frozenset[float] | None = frozenset()
    keys: Mapping[str, pl.Expr] = field(default_factory=dict)
    # For Moments: the terms to add up, after the columns that they share.
    shared: Mapping[str, pl.Expr] = field(default_factory=dict)
    sums: Mapping[str, pl.Expr] = field(default_factory=dict)
    # Columns whose least value is kept, and their greatest as `highest <name>`.
    ranges: tuple[str, ...] = ()
    # For a ranking metric: the rows must also stay apart at the score of every positive.
    ranks: bool = False

    def __or__(self, other: "Reduction") -> "Reduction":
        return Reduction(
            None if self.cuts is None or other.cuts is None else self.cuts | other.cuts,
            {**self.keys, **other.keys},
            {**self.shared, **other.shared},
            {**self.sums, **other.sums},
            tuple(dict.fromkeys(self.ranges + other.ranges)),
            self.ranks or other.ranks,
        )


class Screen:
    """The input rules as part of a query. Each row gets a `state`, which the reduced table is then judged by."""

    def __init__(self, spec: Spec, inputs: Mapping[str, Field]) -> None:
        self.spec, self.inputs = spec, inputs
        self._roles = {name: each.role for name, each in inputs.items() if each.role}
        groups, is_stacked = (
            [name for name in inputs if name not in self._roles],
            spec.design.is_long or len(spec.scores) > 1,
        )
        self.keys = [*groups, *spec.design.folds, *["model"] * is_stacked, "state", "positive"]
        self.amounts = ["count", *(("mass", "square") if "weight" in inputs else ())]

    def _tests(self) -> Iterator[tuple[str, Rule | None, list[str]]]:
        """A column, a rule (None: it must be there), and the inputs that are held to it. All scores are one column."""
        tests: dict[tuple[str, str], tuple[Rule | None, list[str]]] = {}
        for name, role in self._roles.items():
            column = "score" if name in self.spec.scores.values() else name
            for rule in (*[None] * (not role.may_be_missing), *(() if name == "label" else role.rules)):
                tests.setdefault((column, rule.demand if rule else ""), (rule, []))[1].append(name)
        return ((column, rule, names) for (column, _), (rule, names) in tests.items())

    def applied(self, rows: "LazyFrame[Any]") -> "LazyFrame[Any]":
        """One row for each model's score, with `keys` and `amounts`. In a row at fault, `score` is the bad value."""
        import narwhals as nw

        roles, scores = self._roles, list(self.spec.scores.values())
        rows = rows.with_columns(_typed(name, role).alias(name) for name, role in roles.items())
        lacking = [nw.col(name).is_null() for name in self.spec.needed(self.inputs)]
        rows = rows.with_columns(lacking=nw.any_horizontal(lacking, ignore_nulls=False) if lacking else nw.lit(False))
        if len(scores) > 1:
            others = [name for name in (*self.inputs, "lacking") if name not in scores]
            rows = rows.unpivot(scores, index=others, variable_name="model", value_name="score")
        else:
            rows = rows.rename({scores[0]: "score"})

        states, examples = [], []
        for position, (column, rule, names) in enumerate(self._tests(), 1):
            fails = rule.offends(nw.col(column)) if rule else nw.col(column).is_null()
            if column == "score" and len(names) < len(scores):
                fails &= nw.col("model").is_in(names)
            states.append((fails, position))
            examples += [nw.when(nw.col("state") == position).then(nw.col(column))] * bool(rule and column != "score")
        states += [(nw.col(name) == 0, WEIGHTLESS) for name in ("weight", "count") if name in roles]
        states += [(nw.col("lacking"), DROPPED)] * bool(lacking)
        state = nw.coalesce(*(nw.when(test).then(nw.lit(code, nw.Int16)) for test, code in states), nw.lit(0, nw.Int16))
        # Floats count exactly up to 2**53 in every engine, where Polars' own count would wrap at 2**32.
        one = nw.lit(1.0, nw.Float64)
        count = nw.coalesce(nw.when(nw.col("state") <= KEPT).then(nw.col("count")), one) if "count" in roles else one
        weight, label, score = nw.col("weight"), self.spec.label, nw.col("score")
        inside = nw.when(nw.col("state") <= KEPT).then(per_model(self.spec, lambda scoring: scoring.inside(score)))
        cuts = [name for name, role in roles.items() if role.argument == "threshold"]
        return rows.with_columns(state=state).with_columns(
            *(self.spec.oriented(nw.col(name)).alias(name) for name in cuts),
            score=nw.coalesce(*examples, inside, "score"),
            positive=nw.col("label") == (label.positive if label.dtype != pl.Boolean else int(label.positive)),
            count=count,
            **({"mass": weight * count, "square": weight * weight * count} if "weight" in roles else {}),
        )

    def added(
        self, rows: "LazyFrame[Any]", keys: Sequence[str], sums: Sequence[str], ranges: Sequence[str]
    ) -> "LazyFrame[Any]":
        """Merge the rows that `applied` gave, where they also agree in these further `keys`."""
        import narwhals as nw

        ranged = [name for name in ("label", *ranges) if name not in keys]
        return rows.group_by(*self.keys, *keys).agg(
            *(nw.col(name).sum() for name in (*self.amounts, *sums)),
            *(nw.col(name).min() for name in ranged),
            *(nw.col(name).max().alias(f"highest {name}") for name in ranged),
        )

    def judged(self, cells: pl.DataFrame) -> pl.DataFrame:
        """Raise at the first fault. Else return the cells that count, with wide data's models named."""
        roles, scores = self._roles, list(self.spec.scores.values())
        faults = cells.filter(pl.col("state") > KEPT)
        for position, (column, rule, names) in enumerate(self._tests(), 1):
            for name in names if faults.height else ():
                is_own = pl.col("model") == (name if column == "score" else scores[0]) if len(scores) > 1 else True
                if (found := faults.filter(is_own, state=position)).height:
                    copies = 1 if rule and column in ("label", "score") else self.spec.design.copies
                    raise roles[name].complaint(rule, found["score"], int(found["count"].sum()) // copies)
        others = cells.select("positive", "label", "highest label").filter(positive=False)
        self.spec.label.judge({"low": others["label"].min(), "high": others["highest label"].max()})
        if not self.spec.design.is_long:
            models, model = pl.Enum(list(self.spec.scores)), pl.col("model") if len(scores) > 1 else pl.lit(scores[0])
            cells = cells.with_columns(model=model.replace_strict(scores, list(self.spec.scores), return_dtype=models))
        return cells.filter(pl.col("state") != WEIGHTLESS)


def per_model(spec: Spec, make: Callable[[Scoring], "Expr"]) -> "Expr":
    """For stacked rows, an expression that follows the scale, the type and the direction of each row's model."""
    import narwhals as nw

    plain, kinds = replace(spec, threshold=None), dict[tuple[Any, ...], list[str]]()
    named = {name: name for name in spec.named_models}
    for model, stacked in (named if spec.design.is_long else spec.scores).items():
        kinds.setdefault(astuple(plain.scoring(model)), []).append(stacked)
    usual = plain.scorings[0]
    value = make(usual)
    for kind, models in kinds.items():
        if kind != astuple(usual):
            value = nw.when(nw.col("model").cast(nw.String).is_in(models)).then(make(Scoring(*kind))).otherwise(value)
    return value


def _typed(name: str, role: Role) -> "Expr":
    """Numbers as Float64, and null for NaN. A label keeps its type, so that it equals what it did."""
    import narwhals as nw

    column = nw.col(name)
    if isinstance(role, LabelRole) and role.dtype in (pl.Categorical, pl.Enum, pl.String):
        return column.cast(nw.String)
    if not (role.is_identity or (isinstance(role, LabelRole) and (role.dtype.is_integer() or role.dtype.is_float()))):
        column = column.cast(nw.Float64)
    return nw.when(~column.is_nan()).then(column) if role.dtype.is_float() else column
