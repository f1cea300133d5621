"""Every section answers its question for each model, and the first screen ranks those answers."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias, get_args

# It is off; a fact that is no fault; too few cases to tell; it holds; it does not apply.
Verdict: TypeAlias = Literal["off", "noted", "unsure", "holds", "moot"]
# Each kind of fault can cause those after it, so it is named before them.
Kind: TypeAlias = Literal["input", "change", "skill", "rule", "fault"]
ASSUMPTION = (
    "A row without a label counts by how often labelled rows of the same score are positive. "
    "That assumes that its score means the same, so a fault cannot show where no labels have come."
)
TOO_FEW = "Too few rows inform this for its interval to be trusted."
_BROKEN = 0.25
_WORST_FAULTS, _MOST_FAULTS = 3, 7


@dataclass(frozen=True)
class Answer:
    """One sentence and its evidence. `model` is None if it is about them all."""

    model: str | None
    verdict: Verdict
    claim: str
    evidence: str = ""
    # How wrong the model is where it is wrong, from 0 to 1: the share of its skill or of its positives that is lost.
    size: float = 0
    kind: Kind = "fault"
    # Where its link leads, if not to the top of its section.
    anchor: str = ""


def first_screen(answers: Iterable[Answer], best: str) -> tuple[list[Answer], list[Answer]]:
    """The faults, the worst first, then the other answers for the best model; and the faults that have no room."""
    every = list(answers)
    faults = sorted(
        (each for each in every if each.verdict == "off"),
        key=lambda each: (get_args(Kind).index(each.kind), -each.size),
    )
    # Skill over rows from before and after a model broke says little, and advice on it would be wrong.
    broke = {each.model for each in faults if each.kind == "change" and each.size >= _BROKEN}
    shown = _with_room([each for each in faults if each.kind != "skill" or each.model not in broke], best)
    others = [each for each in every if each.verdict != "off" and each.model in (None, best)]
    if any(each.kind in ("input", "change", "skill") and each.model == best for each in faults):
        # Praise would be false for scores that were misread or have no skill, or for rows pooled over a change.
        others = [each for each in others if each.verdict != "holds"]
    return [*shown, *sorted(others, key=lambda each: -each.size)], [each for each in faults if each not in shown]


def _with_room(faults: Sequence[Answer], best: str) -> list[Answer]:
    """The worst of all, those of the best model, and while there is room the worst of each other model."""
    kept = [each for place, each in enumerate(faults) if place < _WORST_FAULTS or each.model in (None, best)]
    for each in faults:
        if len(kept) < _MOST_FAULTS and all(each.model != other.model for other in kept):
            kept.append(each)
    return [each for each in faults if each in kept]
