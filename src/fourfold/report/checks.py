"""Every section is a list of checks. One rule turns those into its headline, and one into the first screen."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias, get_args

from fourfold.display.numbers import in_words

# A "fact" is worth knowing, and is neither a fault nor the lack of one.
Result: TypeAlias = Literal["fault", "unknown", "sound", "fact"]
# The first screen names faults in this order, since each kind can cause those after it.
Kind: TypeAlias = Literal["input", "change", "skill", "rule", "other"]
Aspect: TypeAlias = Literal["ranking", "decisions", "calibration", "models"]
OF_ONE_MODEL: tuple[Aspect, ...] = ("ranking", "decisions", "calibration")
EVERY_ASPECT: tuple[Aspect, ...] = (*OF_ONE_MODEL, "models")
ASSUMPTION = (
    "Some rows have no label, so their outcomes were estimated from labelled rows with the same score. "
    "A fault that affects only those rows would not show here."
)
# A fault of this size is on the first screen even if its model is not the chosen one, while there is room.
_LARGE, _MOST_FAULTS_OF_OTHERS = 0.25, 6


@dataclass(frozen=True)
class Check:
    """`model` is None if it is about them all. One without a `claim` is only listed, by its `topic`."""

    model: str | None
    result: Result
    claim: str = ""
    evidence: str = ""
    topic: str = ""
    about: tuple[Aspect, ...] = ()
    kind: Kind = "other"
    # How wrong the model is where it is wrong, from 0 to 1: the share of its skill or of its positives that is lost.
    size: float = 0
    # A name for what went wrong, and the names of other faults that this one accounts for.
    cause: str = ""
    explains: tuple[str, ...] = ()
    is_explained: bool = False
    # Where its link leads, if not to the top of its section.
    anchor: str = ""
    # What to do about a fault, unless it follows from another.
    advice: str = ""


def headline(checks: Sequence[Check], opening: str, subject: str, scope: str) -> list[Check]:
    """What one section says of one model. It has a tick only if every check is sound, and that lists them.

    `opening` names the model at the start of a sentence, and `subject` within one.
    """
    judged = [each for each in checks if each.result != "fact"]
    said = [each for each in checks if each.claim and each.result != "sound"]
    if not judged or any(each.result != "fact" for each in said):
        return said
    first, about = judged[0], tuple({aspect: None for each in judged for aspect in each.about})
    if unknown := [each.topic for each in judged if each.result == "unknown"]:
        claim = f"There is too little data to tell whether {subject} has a fault {scope}."
        return [
            Check(
                first.model,
                "unknown",
                claim,
                f"None was found, but one could hide in {in_words(unknown, 4)}.",
                about=about,
            ),
            *said,
        ]
    checked = f"Checked: {in_words([each.topic for each in judged])}."
    own = (
        first
        if first.claim
        else Check(first.model, "sound", f"{opening} shows no fault {scope}.", checked, about=about)
    )
    return [own, *said]


def beside(check: Check, every: Sequence[Check]) -> Check:
    """As it reads among the findings of all sections: a fault may follow from another, and a tick may not be earned."""
    faults = [each for each in every if each.result == "fault" and each is not check]
    own = [each for each in faults if each.model in (None, check.model) or "models" in each.about]
    if check.result in ("sound", "unknown") and any(set(each.about) & set(check.about) for each in own):
        result = "fact" if check.result == "sound" else check.result
        return replace(check, result=result, is_explained=check.about != ("models",))
    causes = (each for each in faults if each.model == check.model and check.cause in each.explains)
    if check.result in ("fault", "unknown") and (cause := next(causes, None)):
        return replace(
            check, evidence=f"{check.evidence} This follows from another fault: {cause.claim}", is_explained=True
        )
    return replace(check, evidence=f"{check.evidence} {check.advice}".strip())


def first_screen(every: Iterable[Check], chosen: str, subject: str) -> tuple[list[Check], list[Check]]:
    """The answer, the chosen model's faults and other checks, then others' large faults; and what folds away."""
    every = list(every)
    faults = sorted(
        (each for each in every if each.result == "fault"),
        key=lambda each: (get_args(Kind).index(each.kind), -each.size),
    )
    answer = [each for each in every if each.about == ("models",) and each.kind != "rule"]
    causes = [each for each in faults if not each.is_explained and each not in answer]
    own = [each for each in causes if each.model in (None, chosen)]
    others = [each for each in causes if each not in own and (each.kind != "other" or each.size >= _LARGE)]
    rest = [each for each in every if each.result != "fault" and each.model in (None, chosen) and not each.is_explained]
    rest = sorted((each for each in rest if each not in answer), key=lambda each: get_args(Result).index(each.result))
    misread = [each for each in own if each.kind == "input"]
    shown = [*misread, *answer, *own[len(misread) :]]
    if not (shown or others) and not any(each.kind == "input" for each in rest):
        is_sure = all(each.result != "unknown" for each in rest)
        claim = (
            f"{subject} passes every check on this page."
            if is_sure
            else "This is not a pass: no fault was found, but some questions remain open."
        )
        shown = [Check(chosen, "sound" if is_sure else "unknown", claim, anchor="methods")]
    shown += [*rest, *others[:_MOST_FAULTS_OF_OTHERS]]
    return shown, [each for each in faults if each not in shown]
