"""The modes of an evaluation, and which of them combine. Every refusal of a combination is in `REFUSALS`."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Self

from fourfold.errors import InputError, Message, say
from fourfold.inputs.options import Abstain, MissingOrEstimate
from fourfold.inputs.stacking import Stacking


class Feature(Enum):
    """A mode, or something that is asked of an evaluation. Its value names it in the docs."""

    CLASSES = "`ff.classes`"
    NO_LABELS = "no `label`"
    ESTIMATED_LABELS = '`missing="estimate"`'
    FOLDS = "`fold`"
    PREVALENCE = "`prevalence`"
    FREQUENCY = "`frequency`"
    NO_ROW_IDS = "no `row_id`"
    TALLY = "a tally"
    PROXY = "`proxy`"
    KNOWN_LABELS = 'no `missing="estimate"`'
    WRONG_IF_ABSTAINED = '`abstain="wrong"`'

    BOOTSTRAP = '`interval="bootstrap"`'
    BANDS = "`interval=True` on a curve"
    CONFIDENT_THRESHOLD = "`choose_threshold(confident=True)`"
    PRICED_COUNTS = "a price or value column in a table of counts"
    CHOSEN_THRESHOLD = "`choose_threshold`"
    SAMPLE_SIZE = "`sample_size(width=)`"
    POWER = "`sample_size(difference=)`"
    TOP_LABEL = "`top_label`"
    RECALIBRATION = "`calibrator` and `recalibration`"
    TEMPERATURE = "a calibrator for `ff.classes`"
    SEARCH = "`weak_slices`"
    CLASS_MATRIX = "`confusion_matrix` of `ff.classes`"
    PAIRING = "`compare`, `leaderboard`, and rules on a change"
    OTHER_COLUMNS = "`row_id`, or a column as a threshold, price or feature"
    POOLED_REPEATS = "a table that pools repeated folds"
    RIVALS = "estimates for several models or classes, where a score chose the labels"


_NEEDS_LABELS = say("{what} needs the true classes. Name their column in {`label`}.")
_NEEDS_KNOWN_LABELS = say(
    '{what} cannot allow for estimated labels. Leave it out, or use the labelled rows with {missing="drop"}.'
)
_NEEDS_ROWS = say("{what} needs the rows, which a tally does not keep. Evaluate the rows.")
_PLANS_ONE_SAMPLE = say("{what} plans one sample for one fitted model. Leave out {`fold`} to pool the rows.")
_WEIGHTS_BY_CLASS = say('{`prevalence`} weights rows by class, so it needs {`label`}, and not {missing="estimate"}.')

# For each feature, the modes that rule it out. `what` is the user's name for the thing that they asked for.
REFUSALS: dict[Feature, dict[Feature, Message]] = {
    Feature.CLASSES: {
        Feature.PREVALENCE: say(
            "{`ff.classes`} cannot be used with {`prevalence`}, which is the share of one class. Evaluate one class's "
            "score against the rest, or give each class a {`weight`}."
        ),
    },
    Feature.PREVALENCE: {Feature.NO_LABELS: _WEIGHTS_BY_CLASS, Feature.ESTIMATED_LABELS: _WEIGHTS_BY_CLASS},
    Feature.ESTIMATED_LABELS: {
        Feature.NO_LABELS: say(
            '{missing="estimate"} learns from the rows that have a label. Name their column in {`label`}.'
        )
    },
    Feature.PROXY: {
        Feature.KNOWN_LABELS: say(
            'A {`proxy`} helps to estimate the labels that are missing. Pass {missing="estimate"}.'
        )
    },
    Feature.WRONG_IF_ABSTAINED: {
        Feature.NO_LABELS: say('Without a {`label`} no decision is wrong. Pass {abstain="exclude"}.')
    },
    Feature.CHOSEN_THRESHOLD: {
        Feature.WRONG_IF_ABSTAINED: say(
            'A threshold decides only the rows that have a score. Pass {abstain="exclude"}.'
        )
    },
    Feature.BOOTSTRAP: {
        Feature.ESTIMATED_LABELS: _NEEDS_KNOWN_LABELS,
        Feature.FOLDS: say("With {`fold`}, the interval comes from the spread of the folds. Leave out {what}."),
    },
    Feature.BANDS: {Feature.ESTIMATED_LABELS: _NEEDS_KNOWN_LABELS},
    Feature.CONFIDENT_THRESHOLD: {Feature.ESTIMATED_LABELS: _NEEDS_KNOWN_LABELS},
    Feature.PRICED_COUNTS: {
        Feature.ESTIMATED_LABELS: say(
            'With {missing="estimate"}, counts cannot depend on {what}: the calibration curve knows nothing of it.'
        )
    },
    Feature.SAMPLE_SIZE: {
        Feature.NO_LABELS: _NEEDS_LABELS,
        Feature.ESTIMATED_LABELS: _NEEDS_KNOWN_LABELS,
        Feature.FOLDS: _PLANS_ONE_SAMPLE,
    },
    Feature.POWER: {Feature.NO_LABELS: _NEEDS_LABELS, Feature.FOLDS: _PLANS_ONE_SAMPLE, Feature.TALLY: _NEEDS_ROWS},
    Feature.TOP_LABEL: {
        Feature.TALLY: _NEEDS_ROWS,
        Feature.PREVALENCE: say("{what} cannot keep a {`prevalence`}. Give each class a {`weight`} in its place."),
        Feature.PROXY: say("{what} cannot use a {`proxy`} for the class. Leave that out."),
    },
    Feature.RECALIBRATION: {Feature.NO_LABELS: _NEEDS_LABELS},
    Feature.SEARCH: {Feature.NO_LABELS: _NEEDS_LABELS},
    Feature.CLASS_MATRIX: {Feature.ESTIMATED_LABELS: _NEEDS_KNOWN_LABELS, Feature.TALLY: _NEEDS_ROWS},
    Feature.TEMPERATURE: {Feature.TALLY: _NEEDS_ROWS},
    Feature.PAIRING: {Feature.TALLY: _NEEDS_ROWS},
    Feature.OTHER_COLUMNS: {Feature.TALLY: _NEEDS_ROWS},
    Feature.POOLED_REPEATS: {
        Feature.TALLY: say("Pooling the repeats of {`fold`} needs the rows, which a tally does not keep."),
        Feature.NO_ROW_IDS: say(
            "This pools the folds, and with repeats it must know which rows are the same. Name them with {`row_id=`}."
        ),
        Feature.FREQUENCY: say("This pools the repeats of {`fold`} by row, so a row cannot have a {`frequency`}."),
    },
    Feature.RIVALS: {
        Feature.TALLY: say(
            "Which rows have a label depends on a score, and a tally of several models or classes cannot show on "
            "whose. Evaluate the rows, or filter the tally's column 'model' to the one whose score chose them."
        )
    },
}


@dataclass(frozen=True)
class Design:
    """How the rows were sampled, labelled and laid out. It is resolved once, before any row is read."""

    missing: MissingOrEstimate = "raise"
    # Without labels every row is a negative inside, which no metric that is allowed can tell.
    has_labels: bool = True
    classes: Stacking | None = None
    # The columns that name a fold of cross-validation. All but the last name its repeat.
    folds: Sequence[str] = ()
    # If the classes were sampled apart, the share of positives that each `by` group is weighted to.
    prevalence: float | None = None
    # What a missing score counts as, if it is the model's refusal to answer.
    abstain: Abstain | None = None
    has_proxy: bool = False
    has_weights: bool = False
    has_frequencies: bool = False
    has_row_ids: bool = False
    # The models' rows lie below one another, and not side by side.
    is_long: bool = False
    # The rows come from tallies, which pooled their scores to `digits` if at all.
    is_tally: bool = False
    digits: int | None = None

    def checked(self) -> Self:
        """Refuse modes that do not combine."""
        for mode in self._modes:
            self.require(mode)
        return self

    @property
    def estimates_labels(self) -> bool:
        return self.missing == "estimate"

    @property
    def is_weighted(self) -> bool:
        return self.has_weights or self.prevalence is not None

    @property
    def copies(self) -> int:
        """How many rows inside stand for one of the user's."""
        return self.classes.copies if self.classes else 1

    @property
    def _modes(self) -> list[Feature]:
        modes = {
            Feature.CLASSES: self.classes is not None,
            Feature.PREVALENCE: self.prevalence is not None,
            Feature.ESTIMATED_LABELS: self.estimates_labels,
            Feature.NO_LABELS: not self.has_labels,
            Feature.FOLDS: bool(self.folds),
            Feature.FREQUENCY: self.has_frequencies,
            Feature.NO_ROW_IDS: not self.has_row_ids,
            Feature.TALLY: self.is_tally,
            Feature.PROXY: self.has_proxy,
            Feature.KNOWN_LABELS: not self.estimates_labels,
            Feature.WRONG_IF_ABSTAINED: self.abstain == "wrong",
        }
        return [mode for mode, is_on in modes.items() if is_on]

    def _refusal(self, feature: Feature) -> Message | None:
        return next((message for mode, message in REFUSALS.get(feature, {}).items() if mode in self._modes), None)

    def allows(self, feature: Feature) -> bool:
        return self._refusal(feature) is None

    def require(self, feature: Feature, what: str | Message = "") -> None:
        if message := self._refusal(feature):
            raise InputError(say(message.template, what=what))
