"""Ceilings on whatever multiplies work. Each lies well above real use."""

from dataclasses import dataclass

from fourfold.errors import Message, refusal, say


@dataclass(frozen=True)
class Limit:
    what: str
    most: int
    fix: str | Message

    def enforce(self, count: int) -> None:
        if count > self.most:
            raise refusal("Too many {what}: {count:,}, and the limit is {most:,}. {fix}", count=count, **vars(self))


BINS = Limit("bins", 10_000, "Ask for fewer.")
THRESHOLDS = Limit("thresholds", 100_000, "Ask for fewer, or leave them out to get every distinct score.")
RESAMPLES = Limit("resamples", 100_000, "A few thousand are enough for an interval.")
MODELS = Limit("models", 1_000, say("Check that {`model`} is the column that names the model."))
CLASSES = Limit("classes", 10_000, say("Check that {`label`} and {`ff.classes`} name columns of classes."))
CLASS_ROWS = Limit(
    "rows × classes", 200_000_000, say("Evaluate a part of the rows, or count equal rows and pass {`frequency`}.")
)
SEGMENTS = Limit(
    "segments in one slice", 100_000, say("Band a continuous column with {`ff.bands`}, or group with {`by`}.")
)
TABLE_ROWS = Limit("rows in the result", 50_000_000, "Ask for fewer thresholds, classes or groups.")
BOOTSTRAP_DRAWS = Limit(
    "bootstrap draws (resamples × rows that differ)",
    100_000_000_000,
    say('Use fewer resamples, or {interval="analytic"}.'),
)
GAP_ROWS = Limit(
    "rows to measure again for gaps (rows × segments)",
    500_000_000,
    "Name a reference segment, use fewer segments, or ask for threshold and loss metrics only, and without clusters "
    "also roc_auc.",
)
SEARCH_COMBINATIONS = Limit("combinations of columns to search", 2_000, "Pass fewer columns or a smaller depth.")
SEARCH_SLICES = Limit(
    "slices to search", 1_000_000, say("Pass fewer columns or a smaller depth, or band with {`ff.bands`}.")
)
DIGITS = Limit("digits", 6, say("Leave {`digits`} out for an exact tally."))
