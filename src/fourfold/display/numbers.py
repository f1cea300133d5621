"""Numbers as a reader should see them: no more digits than the evidence carries."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from fourfold.display.text import visible
from fourfold.inputs.scoring import Scoring
from fourfold.inputs.spec import Spec

ABSENT = "–"
_ROUNDING_ERROR = 1e-12


def count(value: float | None) -> str:
    """A number of rows, or a sum of weights.

    >>> count(16281), count(1234.56), count(0.012345)
    ('16,281', '1,235', '0.0123')
    """
    if value is None:
        return ABSENT
    return f"{value:,.0f}" if value >= 100 or value == int(value) else f"{value:.3g}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def span(values: Iterable[int | None]) -> str:
    known = [value for value in values if value is not None] or [0]
    return "–".join(f"{value:,}" for value in sorted({min(known), max(known)}))


def percent(share: float | None, digits: int = 1) -> str:
    """A share that is not quite nothing, or not quite everything, never reads as if it were.

    >>> percent(0.2362), percent(0.00004), percent(0.99996), percent(1)
    ('23.6%', '0.0040%', '99.9960%', '100%')
    """
    if share is None:
        return ABSENT
    margin = min(share, 1 - share)
    if margin < _ROUNDING_ERROR:
        return f"{abs(share):.0%}"
    return f"{share:.{max(digits, math.ceil(-math.log10(margin)) - 2 + digits)}%}"


def exact(value: float) -> str:
    """A threshold, which must read back as the same number."""
    return repr(value + 0.0).removesuffix(".0").replace("-", "−").replace("e−", "e-").replace("inf", "∞")


def score(value: float) -> str:
    """Four digits that say something, also close to 1.

    >>> score(0.123456), score(0.99998765), score(-12)
    ('0.1235', '0.99998765', '−12')
    """
    nines = math.floor(-math.log10(1 - value)) if 0.9 < value < 1 else 0
    return exact(float(f"{value:.{4 + nines}g}"))


def flagging(threshold: float | None, scoring: Scoring) -> str:
    """The threshold is in the user's units; None if each row has its own."""
    sign = ("<≤" if scoring.is_reversed else ">≥")[scoring.inclusive]
    return f"score {sign} {'its own threshold' if threshold is None else exact(threshold)}"


def flag_rule(scoring: Scoring) -> str:
    if scoring.is_decision:
        return "decision is yes"
    if scoring.threshold is None:
        return "no threshold"
    return flagging(None if isinstance(scoring.threshold, pl.Expr) else scoring.oriented(scoring.threshold), scoring)


def flagged_when(spec: Spec, models: Sequence[str]) -> str:
    """How each of these models decides; said once if they agree."""
    if spec.design.classes and spec.design.classes.picks:
        return "the class has the highest score"
    rules = {model: flag_rule(spec.scoring(model)) for model in models}
    if len(set(rules.values())) == 1:
        return rules[models[0]]
    return "; ".join(f"{rule} for {visible(model)}" for model, rule in rules.items())


def fixed(value: float | None, digits: int, signed: bool = False) -> str:
    if value is None:
        return ABSENT
    if abs(value) >= 1e12 or digits > 9:
        return f"{value:{'+' if signed else ''}.3g}".replace("inf", "∞")
    # Two values that differ only by rounding error must not fall on either side of a half.
    text = f"{float(f'{value:.13g}'):{'+' if signed and value else ''}z,.{digits}f}"
    return text.replace("+", "-" if value < 0 else "+").replace("-", "−")


def beside(value: float | None, digits: int) -> str:
    """A value to read against one with that many digits, which must not round it away.

    >>> beside(0.5, 2), beside(0.0042, 2)
    ('0.50', '0.004')
    """
    is_small = value is not None and 1e-9 < abs(value) < 10**-digits
    return fixed(value, math.ceil(-math.log10(abs(value))) if value and is_small else digits)


def beside_all(values: Iterable[float | None], digits: int) -> str:
    """One value, or the least and the greatest.

    >>> beside_all([0.5, None, 0.5], 2), beside_all([0.21, 0.19], 2)
    ('0.50', '0.19 to 0.21')
    """
    known = [value for value in values if value is not None]
    return " to ".join(dict.fromkeys(beside(end(known), digits) for end in (min, max))) if known else ABSENT


def digits_for(estimate: float | None, lower: float | None = None, upper: float | None = None) -> int:
    """Three decimals; fewer when the interval is wide, and more when three would hide it.

    >>> digits_for(0.82, 0.81, 0.84), digits_for(0.7, 0.55, 0.85), digits_for(0.0003, 0.00025, 0.00036)
    (3, 2, 5)
    """
    if lower is None or upper is None or not 0 < upper - lower < math.inf:
        size = abs(estimate or 0)
        if _ROUNDING_ERROR < size < 0.01:
            return 1 - math.floor(math.log10(size))
        return 3 if size < 10 else 1 if size < 100 else 0
    order = -math.log10(upper - lower)
    coarse = math.ceil(order + 1)
    return max(3, math.ceil(order + 0.3)) if coarse > 3 else max(0, coarse)


def digits_to_tell(value: float, bound: float) -> int:
    """How many decimals keep a value from reading as a bound that it only comes near."""
    distance = abs(value - bound)
    return min(math.ceil(-math.log10(distance)), 9) if _ROUNDING_ERROR < distance < 1 else 0


def p_value(p: float | None) -> str:
    return ABSENT if p is None else "< 0.001" if p < 0.001 else f"{p:.3f}" if p < 0.1 else f"{p:.2f}"


@dataclass(frozen=True)
class Figure:
    """An estimate and its interval, rounded alike."""

    value: float | None
    text: str
    interval: str
    digits: int

    def __str__(self) -> str:
        return f"{self.text} ({self.interval})" if self.interval else self.text


def figure(row: Mapping[str, Any], column: str = "estimate", signed: bool = False, least: int = 0) -> Figure:
    """
    >>> str(figure({"estimate": 0.82301, "lower": 0.81055, "upper": 0.83481}))
    '0.823 (0.811–0.835)'
    >>> str(figure({"estimate": -0.05, "lower": -0.124, "upper": 0.031}, signed=True))
    '−0.05 (−0.12 to +0.03)'
    """
    value, lower, upper = row[column], row.get("lower"), row.get("upper")
    digits = max(digits_for(value, lower, upper), least)
    interval = ""
    if lower is not None and upper is not None:
        joint = " to " if signed or lower < 0 else "–"
        interval = f"{fixed(lower, digits, signed)}{joint}{fixed(upper, digits, signed)}"
    elif lower is not None or upper is not None:
        interval = (
            f"at most {fixed(upper, digits, signed)}" if lower is None else f"at least {fixed(lower, digits, signed)}"
        )
    return Figure(value, fixed(value, digits, signed), interval, digits)


def in_words(items: Sequence[str], most: int = 12) -> str:
    """
    >>> in_words(["a", "b", "c"]), in_words(["a", "b", "c", "d"], most=2)
    ('a, b and c', 'a, b and 2 more')
    """
    *others, last = [*items[:most], f"{len(items) - most:,} more"] if len(items) > most + 1 else items
    return f"{', '.join(others)} and {last}" if others else last
