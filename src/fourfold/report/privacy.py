"""What keeps a single row's label off the page: no step of a curve, bin or group is under `min_cell` rows."""

import bisect
from collections.abc import Sequence

import numpy as np
import polars as pl

from fourfold.data.sample import Sample, floats
from fourfold.inference.notes import remark

_FIGURES = ("estimate", "lower", "upper", "std_error", "no_skill", "reference_estimate", "difference", "ratio")


class Cuts:
    """The places at which the page divides one model's rows by score.

    The slider, the curves and the bins all share them, or the difference between two displays could isolate a row.
    """

    def __init__(self, sample: Sample, least: int) -> None:
        scores, self._scoring, self._least = floats(sample.rows["score"]), sample.scoring, least
        if sample.has("count"):
            order = scores.argsort()
            self._scores, self._rows = scores[order], np.append(0, floats(sample.rows["count"])[order].cumsum())
        else:
            self._scores, self._rows = np.sort(scores), np.arange(len(scores) + 1)
        self._taken = [0.0, round(float(self._rows[-1]), 6)]
        if isinstance(own := sample.scoring.threshold, float):
            # The metrics at the evaluation's own threshold are shown in any case.
            bisect.insort(self._taken, self._rows_below([own], sample.scoring.inclusive)[0])

    def _rows_below(self, cuts: Sequence[float], inclusive: bool) -> list[float]:
        places = self._scores.searchsorted(self._scoring.rounded(cuts).to_numpy(), "left" if inclusive else "right")
        return [round(float(each), 6) for each in self._rows[places]]

    def take(self, cuts: Sequence[float], inclusive: bool) -> list[bool]:
        """Whether each can be shown, given those before it. A row at an `inclusive` cut lies above it."""
        found = []
        for place in self._rows_below(cuts, inclusive):
            at = bisect.bisect_left(self._taken, place)
            near = self._taken[max(at - 1, 0) : at + 1]
            found.append(place in near or all(abs(place - each) >= self._least for each in near))
            if found[-1] and place not in near:
                self._taken.insert(at, place)
        return found


def is_under(rows: pl.Expr, least: int) -> pl.Expr:
    return rows.is_between(0, least, "none").fill_null(False)


def hidden(table: pl.DataFrame, where: pl.Expr, least: int) -> pl.DataFrame:
    """Those rows stay, without their figures."""
    figures = [name for name in (*_FIGURES, "p_value", "p_adjusted") if name in table.columns]
    note = remark(where, pl.lit(f"Hidden: it rests on fewer than {least} rows."))
    return table.with_columns(pl.when(~where).then(pl.col(figures)).name.keep(), note=pl.coalesce(note, "note"))
