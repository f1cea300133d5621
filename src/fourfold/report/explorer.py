"""The text at each position of the threshold slider. The script only swaps it in, and computes nothing."""

import math
from dataclasses import dataclass
from typing import Any

import polars as pl

from fourfold.report.contents import RATES, Setup
from fourfold.report.numbers import count, exact, percent


@dataclass(frozen=True)
class Slider:
    """One model's positions: the text of each field, and where the charts' markers go."""

    texts: list[dict[str, str]]
    markers: list[dict[str, float | None]]
    start: int


def slider(stops: pl.DataFrame, setup: Setup) -> Slider:
    rows = stops.to_dicts()
    own = stops["is_own"].arg_true()
    # Without a threshold to start from, flag about as many rows as are positive.
    start = own[0] if len(own) else (stops["fp"] - stops["fn"]).abs().arg_min()
    markers = [{name: _finite(row[name]) for name in ("threshold", "fpr", "recall", "precision")} for row in rows]
    return Slider([_texts(row, setup) for row in rows], markers, int(start or 0))


def flagging(threshold: float, inclusive: bool) -> str:
    return f"score {'≥' if inclusive else '>'} {exact(threshold)}"


def _finite(value: float | None) -> float | None:
    return value if value is not None and math.isfinite(value) else None


def _texts(row: dict[str, Any], setup: Setup) -> dict[str, str]:
    rule = "" if row["threshold"] is None else flagging(row["threshold"], setup.inclusive)
    cells = {cell: count(row[cell]) for cell in ("tp", "fp", "fn", "tn")}
    return {"rule": rule, "sentence": _sentence(row)} | cells | {rate: percent(row[rate]) for rate in RATES}


def _sentence(row: dict[str, Any]) -> str:
    """In natural frequencies, out of enough rows to hold some positives."""
    total, positives = sum(row[cell] for cell in ("tp", "fp", "fn", "tn")), row["tp"] + row["fn"]
    base = 1000
    while positives and positives / total * base < 20 and base < 10**9:
        base *= 10
    is_literal = isinstance(total, int) and total <= base
    scale = 1 if is_literal else base / total
    opening = f"Of {total:,} row{'s' * (total != 1)}" if is_literal else f"Of every {base:,} rows"

    def amount(value: float) -> tuple[str, bool]:
        rounded = round(value * scale)
        return ("fewer than 1" if value and not rounded else f"{rounded:,}"), rounded == 1 or bool(
            value and not rounded
        )

    (flagged, one_flagged), (hits, one_hit), (missed, one_missed) = map(
        amount, (row["tp"] + row["fp"], row["tp"], row["fn"])
    )
    found = (
        f"{flagged} {'is' if one_flagged else 'are'} flagged and {hits} of those {'is' if one_hit else 'are'} positive"
    )
    misses = f"{missed} {'positive is' if one_missed else 'positives are'} missed"
    if not row["tp"] + row["fp"]:
        found = "none is flagged"
    return f"{opening}, {found}; {misses if row['fn'] else 'no positive is missed'}."
