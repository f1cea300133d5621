"""Periods in time's order, however they were typed."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise

import polars as pl

from fourfold.errors import Message, say

Place = tuple[float, ...]

_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:size]: place for place, name in enumerate(_MONTH_NAMES.split(), 1) for size in (3, 4, 9)}
# The words that make a number a period, with how many of them fill a year.
_CYCLES = dict.fromkeys(("w", "wk", "week", "cw", "kw"), 52) | {"m": 12, "month": 12, "q": 4, "quarter": 4}
_UNITS = {*_CYCLES, "d", "day", "h", "half", "hour", "y", "fy", "year", "p", "period", "t", "v", "sprint"}
_UNITS_OF_TIME = {"hour", "day", "week", "wk", "month", "quarter", "year", "date", "time", "timestamp", "period"}
_FILLERS = re.compile(r"(?<=\d)(st|nd|rd|th)\b|\b(of|(mon|tues?|wed(nes)?|thu(rs)?|fri|sat(ur)?|sun)(day)?)\b| \[.*")
_CLOCK = re.compile(r"(?:(?<=\d)t|\b)(\d\d?):(\d\d)(?::(\d\d(?:\.\d+)?))? ?([ap]m)?.*")
# By the parts of a text (Year, Month's name, other Number), where year, month and day may stand in it.
_READINGS: dict[str, Sequence[Sequence[int] | None]] = {
    "NY": [(1, 0)],
    "MY": [(1, 0)],
    "NM": [(1, 0)],
    "MN": [(0, 1), (1, 0)],
    "NN": [(0, 1), (1, 0)],
    "NMY": [(2, 1, 0)],
    "NMN": [(2, 1, 0)],
    "MNY": [(2, 0, 1)],
    "MNN": [(2, 0, 1)],
    "NNY": [(2, 1, 0), (2, 0, 1)],
    "NNN": [(2, 1, 0), (2, 0, 1), (0, 1, 2)],
}
_UNORDERED = "Column {0!r} holds {1!r}, which has no place in time. Give dates, numbers or periods such as 2026-W09"
_WITHOUT_A_YEAR = (
    "The periods in column {!r} have a gap, so they may lie within one year or run across New Year. "
    "Give the year too, as in 2026-W09 or 202609."
)
_AMBIGUOUS = (
    "In column {0!r}, the order of periods such as {1!r} depends on which number is the day, the month or the year, "
    "and that is never guessed. Write them as 2026-01-31, or read them "
)


@dataclass(frozen=True)
class Periods:
    # The distinct values, without null: in time's order, or else as they sort.
    values: pl.Series
    # Why they are not in time's order, if they are not.
    obstacle: Message | None = None
    # They are dates, but can be read in ways that order them differently. A reader must be told.
    is_ambiguous: bool = False

    @property
    def is_ordered(self) -> bool:
        return self.obstacle is None

    def places(self, values: pl.Series) -> pl.Series:
        """The place of each value among the periods, from 0; null for null."""
        numbered = self.values.to_frame("value").with_row_index("place")
        return values.to_frame("value").join(numbered, on="value", how="left", maintain_order="left")["place"]


def periods(column: pl.Series, name: str) -> Periods:
    """Numbers, dates and Enums have an order. Text has one if it names dates, weeks, months or quarters.

    >>> periods(pl.Series(["W10", "W9", None, "W9"]), "week").values.to_list()
    ['W9', 'W10']
    """
    values = column.drop_nulls().unique().sort()
    if len(values) < 2 or not (values.dtype in (pl.String, pl.Categorical) or values.dtype.is_integer()):
        return Periods(values)
    texts = [text.strip().casefold() for text in values.cast(pl.String)]
    orders = {tuple(sorted(range(len(texts)), key=each.__getitem__)) for each in _readings(texts, name.casefold())}
    if len(orders) == 1:
        return Periods(values.gather(list(orders.pop())))
    odd = next((value for value, text in zip(values, texts, strict=True) if not _readings([text], "")), values[-1])
    if orders and all(len(_parts(text)[2]) == 1 for text in texts):
        # With one number in each period, orders can differ only in where the year starts.
        return Periods(values, say(_WITHOUT_A_YEAR, name), True)
    if orders:
        message = say(_AMBIGUOUS + 'first, as in pl.col({0!r}).str.to_date("%d/%m/%Y").', name, odd)
        return Periods(values, message.otherwise(command=_AMBIGUOUS + "with --define and DATE(..., '%d/%m/%Y')."), True)
    message = say(_UNORDERED + ", or cast it to an Enum that lists them in order.", name, odd)
    return Periods(values, message.otherwise(command=_UNORDERED + "."))


def _readings(texts: Sequence[str], name: str) -> list[list[Place]]:
    """Each way to place all the texts in time."""
    if all(re.fullmatch(r"(19|20)\d{3,4}", text) for text in texts):
        # A year and a week, which may lack its zero.
        return [[(int(text[:4]), int(text[4:])) for text in texts]]
    with suppress(ValueError):
        cycle = next((_CYCLES[word] for word in ("week", "month", "quarter") if word in name), 0)
        if all(re.search(r"\d", text) for text in texts):
            return _round_the_year([(float(text),) for text in texts], cycle)
    with suppress(ValueError, TypeError):
        moments = [datetime.fromisoformat(text.upper()) for text in texts]
        return [[((moment - moments[0]).total_seconds(),) for moment in moments]]
    shapes, words, numbers, clocks = zip(*map(_parts, texts), strict=True)
    shape, units = shapes[0], set().union(*words)
    if all(each.startswith("Y") for each in shapes) and units <= _UNITS:
        ways: Sequence[Sequence[int] | None] = [None]
    elif len(set(shapes)) > 1 or not units <= _UNITS or (len(set(words)) > 1 and shape == "N"):
        return []
    elif not shape:
        return [[(clock,) for clock in clocks]] if all(map(_CLOCK.match, texts)) else []
    elif shape == "MN" and _is_a_run(sorted(12 * year + month for month, year in numbers)):
        # Jan-26, as spreadsheets write a month.
        ways = [(1, 0)]
    else:
        ways = [None] if len(shape) == 1 or texts[0].startswith(("fy", "y", "v")) else _READINGS.get(shape, [])
    found = []
    for way in ways:
        places = [each if way is None else tuple(each[part] for part in way) for each in numbers]
        if way is None or _is_possible(places, shape, units):
            first = shape[way[0] if way else 0]
            cycle = 12 if first == "M" else max((_CYCLES.get(unit, 0) for unit in units), default=0) * (shape == "N")
            found += _round_the_year([(*place, clock) for place, clock in zip(places, clocks, strict=True)], cycle)
    return found


def _is_a_run(steps: Sequence[float]) -> bool:
    return all(later - earlier == 1 for earlier, later in pairwise(steps))


def _is_possible(places: Sequence[Place], shape: str, units: set[str]) -> bool:
    """Whether what is read as a month, a week or a day can be one."""
    if len(shape) == 3:
        return all(1 <= month <= 12 and 1 <= day <= 31 for _, month, day in places)
    most = max((_CYCLES.get(unit, 0) + 1 for unit in units), default=31)
    return shape != "NN" or most == 1 or all(second <= most for _, second in places)


def _parts(text: str) -> tuple[str, frozenset[str], Place, float]:
    """The kinds of its numbers, its other words, those numbers, and its time of day in seconds."""
    seconds = 0.0
    if clock := _CLOCK.search(text):
        hour = int(clock[1]) % 12 + 12 * (clock[4] == "pm") if clock[4] else int(clock[1])
        text, seconds = text[: clock.start()], 3600 * hour + 60 * int(clock[2]) + float(clock[3] or 0)
    tokens = re.findall(r"[0-9]+|[^\W\d_]+", _FILLERS.sub(" ", text))
    counted = [token for token in tokens if token.isdecimal() or token in _MONTHS]
    kinds = ("M" if each in _MONTHS else "Y" if re.fullmatch(r"(19|20)\d\d", each) else "N" for each in counted)
    numbers = tuple(_MONTHS.get(token) or float(token) for token in counted)
    return "".join(kinds), frozenset(tokens) - set(counted), numbers, seconds


def _round_the_year(places: list[Place], cycle: int) -> list[list[Place]]:
    """Periods without a year that come near both its ends may run across New Year, starting after their longest gap.

    A long gap settles it, as from February to November. With a short one, both orders are possible.
    """
    seen = sorted({place[0] for place in places})
    if not cycle or len(seen) < 2 or seen[0] < 1 or seen[-1] > cycle + (cycle == 52):
        return [places]
    *others, (gap, first) = sorted((later - earlier, later) for earlier, later in pairwise(seen))
    across = max(seen[0] + cycle - seen[-1], 1)
    if across > max(cycle / 6, 1) or gap <= across:
        return [places]
    wrapped: list[Place] = [(place[0] < first, *place) for place in places]
    if gap >= max(cycle / 4, 2 * across):
        return [wrapped]
    # Gaps that recur are the series' own rhythm, and not its start.
    return [places] if others and others[-1][0] == gap else [places, wrapped]


def tells_time(column: pl.Series, name: str) -> bool:
    """Whether it holds dates, or text that is plainly dates, weeks or months; or a word of its name is a unit of time.

    >>> [tells_time(pl.Series(values), "site") for values in (["W9", "W10"], ["Jan", "Feb"], ["H01", "H02"], [1, 2])]
    [True, True, False, False]
    """
    if column.dtype.is_temporal() or _UNITS_OF_TIME & words_of(name):
        return True
    if column.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return False

    def is_plain(text: str) -> bool:
        shape, words, _, _ = _parts(text.strip().casefold())
        is_dated = "M" in shape or len(shape) == 3 or ("Y" in shape and len(shape) > 1)
        return words <= _UNITS and (is_dated or bool(shape and words & {"w", "cw", "kw", *_UNITS_OF_TIME}))

    values = column.drop_nulls().unique().cast(pl.String)
    return len(values) > 0 and all(map(is_plain, values))


def words_of(name: str) -> set[str]:
    """In the singular and in lower case, from snake_case and camelCase alike."""
    return {word.casefold().removesuffix("s") for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)}
