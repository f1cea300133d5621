"""The `by` groups that the others are set against."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from fourfold.data.dataset import Dataset
from fourfold.data.periods import Periods, periods
from fourfold.data.sample import Floats, Indices, Mask, Sample
from fourfold.errors import InputError, listing, refusal, say
from fourfold.inference.notes import Note
from fourfold.tables.table import Frame


@dataclass(frozen=True)
class Reference:
    data: Dataset
    # Over the user's names of the `by` columns. None stands for the first group.
    chosen: pl.Expr | None

    def __post_init__(self) -> None:
        types = {name: self.data.spec.inputs[internal].dtype for internal, name in _names(self.data).items()}
        if not types:
            raise refusal('This sets later rows against earlier ones. Name the periods, as in {by="week"}.')
        if self.chosen is None:
            return
        example = say("as in pl.col({!r}) <= ...", next(iter(types))).otherwise(command="as in '{} <= ...'")
        if not isinstance(self.chosen, pl.Expr):
            raise refusal("{`reference`} is a condition on the {`by`} columns, {}; not {!r}.", example, self.chosen)
        if others := [name for name in self.chosen.meta.root_names() if name not in types]:
            raise refusal("{`reference`} may use only the {`by`} columns {}, not {}.", listing(types), listing(others))
        self._applied(pl.DataFrame(schema=types), {})

    def _applied(self, keys: pl.DataFrame, orders: Mapping[str, Periods]) -> Mask:
        assert self.chosen is not None
        # As text, W10 would come before W9.
        timed = [
            keys[name].cast(pl.String).cast(pl.Enum(order.values.cast(pl.String)))
            for name, order in orders.items()
            if order.values.dtype in (pl.String, pl.Categorical) and not order.values.cast(pl.String).is_sorted()
        ]
        try:
            try:
                found = keys.with_columns(timed).select(self.chosen)
            except (pl.exceptions.InvalidOperationError, pl.exceptions.SchemaError) as error:
                if unknown := re.search(r"to `enum` failed.* (\".*\")", str(error)):
                    raise refusal("{`reference`} names {}, which is none of the periods.", unknown[1]) from None
                found = keys.select(self.chosen)
        except pl.exceptions.PolarsError as error:
            cause = str(error).partition("\n")[0].partition(" (create")[0]
            template = "{`reference`} does not fit the {`by`} columns: {}."
            raise InputError(
                say(template, cause).otherwise(command=template + " Write a date as DATE '2026-01-31'.")
            ) from error
        if found.dtypes != [pl.Boolean] or found.height not in (1, keys.height):
            raise refusal("{`reference`} must be true or false for each group, but gives {}.", listing(found.dtypes))
        return np.broadcast_to(found.to_series().fill_null(False).to_numpy(), keys.height)

    def among(self, data: Dataset, sample: Sample) -> tuple[Mask, list[Note]]:
        """Which groups of the sample it holds, and what a reader must know of that."""
        names = _names(data)
        every = data.memo.recall(("by groups", *names), lambda: data.rows.table.select(list(names)).unique())
        orders = [periods(every[internal], name) for internal, name in names.items()]
        if ambiguous := next((order.obstacle for order in orders if order.is_ambiguous), None):
            raise InputError(ambiguous)
        places = (order.places(every[internal]) for order, internal in zip(orders, names, strict=True))
        every, notes = every.sort([pl.lit(each) for each in places], nulls_last=True), list[Note]()
        if self.chosen is not None:
            held = every.filter(self._applied(every.rename(names), dict(zip(names.values(), orders, strict=True))))
        else:
            held = every.head(1)
            if len(names) > 1 or not orders[0].is_ordered:
                first = ", ".join(f"{name} {held[internal][0]}" for internal, name in names.items())
                notes.append(Note(True, say("Against the first group, {}. Choose with {`reference=`}.", first)))
        if held.height in (0, every.height):
            first = "There is only one {`by`} group, and so nothing to set against it."
            chosen = "{`reference`} holds for {} {`by`} group. It must pick some, and leave others to set against them."
            raise refusal(first if every.height == 1 else chosen, "every" if held.height else "no")
        marked = held.with_columns(held=True)
        found = sample.keys.join(marked, on=list(names), how="left", nulls_equal=True, maintain_order="left")
        return found["held"].is_not_null().to_numpy(), notes


def over_family(values: Floats, family: Indices) -> Floats:
    """Each group's row of values becomes the sum of its family's."""
    sums = np.zeros_like(values)
    np.add.at(sums, family, values)
    return sums[family]


def _names(data: Dataset) -> dict[str, str]:
    return {key: name for key, name in data.by_names.items() if key in data.spec.own_by}


def in_order(result: Frame, data: Dataset) -> Frame:
    """With each model's periods in time's order."""
    shown = {key: name if data.names_keys else key for key, name in data.by_names.items()}
    index, names = result.collect_schema().names().index, _names(data)
    places = [
        pl.nth(index(shown[key])).alias("at").map_batches(partial(_places, names[key]), pl.UInt32) for key in names
    ]
    owner = pl.struct("model", *(name for key, name in shown.items() if key not in names))
    return result.sort(owner.rle_id(), *places, nulls_last=True, maintain_order=True)


def _places(name: str, values: pl.Series) -> pl.Series:
    return periods(values, name).places(values)
