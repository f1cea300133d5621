"""The flags that every command shares, and the small notations inside them."""

import csv
import glob
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Literal

from cyclopts import Group, Parameter, Token

from fourfold.errors import InputError

_COLUMNS = Group("Columns", sort_key=2)
_MEANING = Group("What the values mean", sort_key=3)
_FILES = Group("Reading files", sort_key=4)
_SHAPING = Group("Joining, deriving and filtering", sort_key=5)

_COLUMN = Parameter(group=_COLUMNS, metavar="COLUMN")

# The parser takes a lone "-" for an unknown option, so it travels as text that no real argument can hold.
DASH = "\0"


def with_dash(_: object, tokens: Sequence[Token]) -> str:
    return tokens[0].value.replace(DASH, "-")


def whole_number(_: object, tokens: Sequence[Token]) -> int:
    """The parser alone would round 2.6 to 3."""
    text = tokens[0].value
    with suppress(ValueError):
        return int(text)
    with suppress(ValueError):
        if float(text).is_integer():
            return int(float(text))
    raise ValueError(f"{text!r} is not a whole number.")


Files = Annotated[
    str,
    Parameter(
        name="FILE",
        required=True,
        converter=with_dash,
        help="CSV, TSV, JSON, xlsx, Parquet, Arrow or tally files, a Parquet or Delta folder, or - for standard input.",
    ),
]
TableFormat = Literal["table", "csv", "json", "markdown"]
Format = Annotated[TableFormat, Parameter(help="A table to read, or full precision for programs.", show_default=True)]


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Flags:
    """
    Parameters
    ----------
    label
        The true outcome, if it is known. With --classes, it may be a column of lists, or columns of 0 and 1.
    score
        A model's score. Repeat it for several models.
    classes
        In place of --score, for more than two classes: columns named for them (cat,dog,bird), CLASS=COLUMN pairs, or
        one column of lists or of predicted classes. Repeat it for several models, each after its name: old:cat,dog.
    by
        Evaluate each group on its own: a hospital, a week. Repeatable.
    fold
        The fold of a cross-validation, or repeat,fold. Results are then means over the folds.
    slice
        Add a row for each segment beside the overall one; a,b crosses two columns. Repeatable.
    bands
        age=4 for quartiles, age=30,50 for edges, day=1w for weeks. It is a slice, unless --by or --slice names it.
    weight
        Each row's sampling or importance weight.
    frequency
        How many identical rows each row stands for.
    cluster
        Ties together rows that are not independent, such as one patient's.
    model
        In long data, the column that names the model.
    row_id
        Names each row; item,sample takes two columns. It pairs the models' rows in long data.
    proxy
        With --missing estimate: a cheap label that every row has, such as an LLM's verdict.
    positive
        The positive class. Needed unless it is 1 or true.
    flagged
        The scores are hard decisions, and this one flags a row.
    scale
        probability (the default), logit, or raw, which only ranks; MODEL=SCALE sets it for one model.
    direction
        Which scores mean positive: higher (the default) or lower; MODEL=lower sets it for one model.
    threshold
        Flag from this score; MODEL=NUMBER sets it for each model. Default: 0.5 for probabilities, 0 for logits.
    inclusive
        Whether a score equal to the threshold is flagged. By default it is.
    missing
        Refuse rows that lack a label, score or weight; drop them; or estimate a missing label from the score.
    abstain
        A missing score is a refusal to answer: exclude such rows for that model, or count them as wrong.
    top_label
        Evaluate whether the predicted class is right, with its probability as the score.
    prevalence
        If the classes were sampled apart, the share of positives in the population.
    level
        The confidence level of intervals.
    encoding
        The encoding of text files, such as cp1252 or utf-16. Default: utf-8.
    sheet
        The sheet of a workbook. Default: the one that has the columns.
    no_header
        The first row is data. Name the columns by position, from 1.
    file_column
        Add a column of this name that holds the path of each row's file, for --fold, --model or --by.
    join
        A second file, which holds the label and any other column that the predictions lack.
    on
        The column of ids that matches the rows of --join with the predictions.
    by_position
        In place of --on: the first row of --join belongs to the first prediction, and so on.
    define
        Add or replace a column, as in "q = 1 - p". Repeatable.
    where
        Keep only the rows for which this holds, as in "y <> 'pending'". Repeatable.
    """

    label: Annotated[str, _COLUMN] = ""
    score: Annotated[tuple[str, ...], _COLUMN] = ()
    classes: Annotated[tuple[str, ...], Parameter(group=_COLUMNS, metavar="COLUMNS")] = ()
    by: Annotated[tuple[str, ...], _COLUMN] = ()
    fold: Annotated[tuple[str, ...], _COLUMN] = ()
    slice: Annotated[tuple[str, ...], _COLUMN] = ()
    bands: Annotated[tuple[str, ...], Parameter(group=_COLUMNS, metavar="COLUMN=BINS")] = ()
    weight: Annotated[str | None, _COLUMN] = None
    frequency: Annotated[str | None, _COLUMN] = None
    cluster: Annotated[str | None, _COLUMN] = None
    model: Annotated[str | None, _COLUMN] = None
    row_id: Annotated[str | None, _COLUMN] = None
    proxy: Annotated[str | None, _COLUMN] = None
    positive: Annotated[str | None, Parameter(group=_MEANING, metavar="VALUE", converter=with_dash)] = None
    flagged: Annotated[str | None, Parameter(group=_MEANING, metavar="VALUE", converter=with_dash)] = None
    scale: Annotated[tuple[str, ...], Parameter(group=_MEANING, metavar="SCALE")] = ()
    direction: Annotated[tuple[str, ...], Parameter(group=_MEANING, metavar="DIRECTION")] = ()
    threshold: Annotated[tuple[str, ...], Parameter(group=_MEANING, metavar="NUMBER")] = ()
    inclusive: Annotated[bool, Parameter(group=_MEANING, negative="--no-inclusive")] = True
    missing: Annotated[Literal["raise", "drop", "estimate"], Parameter(group=_MEANING, show_default=True)] = "raise"
    abstain: Annotated[Literal["exclude", "wrong"] | None, Parameter(group=_MEANING)] = None
    top_label: Annotated[bool, Parameter(group=_MEANING)] = False
    prevalence: Annotated[float | None, Parameter(group=_MEANING, metavar="NUMBER")] = None
    level: Annotated[float, Parameter(group=_MEANING, metavar="NUMBER", show_default=True)] = 0.95
    encoding: Annotated[str, Parameter(group=_FILES, metavar="NAME")] = "utf-8"
    sheet: Annotated[str | None, Parameter(group=_FILES, metavar="NAME")] = None
    no_header: Annotated[bool, Parameter(group=_FILES)] = False
    file_column: Annotated[str | None, Parameter(group=_FILES, metavar="NAME")] = None
    join: Annotated[str | None, Parameter(group=_SHAPING, metavar="FILE", converter=with_dash)] = None
    on: Annotated[str | None, Parameter(group=_SHAPING, metavar="COLUMN")] = None
    by_position: Annotated[bool, Parameter(group=_SHAPING)] = False
    define: Annotated[tuple[str, ...], Parameter(group=_SHAPING, metavar="NAME=SQL")] = ()
    where: Annotated[tuple[str, ...], Parameter(group=_SHAPING, metavar="SQL", allow_leading_hyphen=True)] = ()


def expanded(files: Sequence[str]) -> list[str]:
    """The files that patterns such as `day*.csv` match, for a shell that passes them on as typed."""
    # Unlike Path.glob, this takes absolute patterns and passes over hidden files, as a shell does.
    found = ([] if os.path.lexists(name) else glob.glob(name, recursive=True) for name in files)  # noqa: PTH207
    return [path for name, paths in zip(files, found, strict=True) for path in sorted(paths) or [name]]


def inputs(files: Sequence[str], flags: Flags) -> list[str]:
    return [*expanded(files), *([] if flags.join is None else [flags.join])]


def folds(flags: Flags) -> list[str]:
    return [name for entry in flags.fold for name in cells_of(entry)]


def numbers(text: str, flag: str) -> list[float]:
    """Read a list such as `0.1,0.5`."""
    try:
        return [float(part) for part in text.removesuffix(",").split(",")]
    except ValueError:
        raise InputError(f"{flag} takes numbers with commas between them, such as 0.25,0.5, not {text!r}.") from None


def slices(flags: Flags) -> list[tuple[str, ...]]:
    """The columns of each slice."""
    named = [cells_of(entry) for entry in flags.slice]
    taken = {*flags.by, *(name for names in named for name in names)}
    return [*named, *((name,) for name in bands(flags) if name not in taken)]


def bands(flags: Flags) -> dict[str, int | list[float] | str]:
    """For each banded column, the number of quantile bands, their edges, or a calendar period."""
    found: dict[str, int | list[float] | str] = {}
    for entry in flags.bands:
        name, _, bins = entry.rpartition("=")
        if not name:
            raise InputError(
                f"--bands takes a column and its bands, such as age=4, age=30,50 or day=1w, not {entry!r}."
            )
        if name in found:
            raise InputError(f"--bands names {name!r} twice. Keep one.")
        bins = bins.strip()
        is_period = re.fullmatch(r"(?:\d+[a-z]+)+", bins)
        found[name] = bins if is_period else int(bins) if bins.isdecimal() else numbers(bins, "--bands")
    return found


def by_model(entries: Sequence[str], flag: str, usual: str, other: str) -> str | dict[str, str]:
    """One value for all models, or one for each that is named."""
    found = {model: name for model, _, name in (entry.rpartition("=") for entry in entries)}
    if len(found) < len(entries) or ("" in found and len(found) > 1):
        raise InputError(f"Give {flag} once, or once for each model as MODEL={other}.")
    return found.get("", found or usual)


def row_ids(flags: Flags) -> list[str]:
    return [] if flags.row_id is None else list(cells_of(flags.row_id))


def threshold(flags: Flags) -> float | dict[str, float] | None:
    """One threshold for all models, or one for each."""
    found: dict[str, float] = {}
    for entry in flags.threshold:
        model, _, number = entry.rpartition("=")
        try:
            found[model] = float(number)
        except ValueError:
            raise InputError(f"--threshold takes a number such as 0.3, or MODEL=0.3, not {entry!r}.") from None
    if len(found) < len(flags.threshold) or ("" in found and len(found) > 1):
        raise InputError("Give --threshold once, or once for each model as MODEL=0.3. To try several, use `sweep`.")
    return found.get("", found or None)


def segments(entries: Sequence[str], flag: str) -> dict[str, str] | None:
    """The segment that is named for each slice, as in `race=Caucasian` or `sex,race=Male,White`."""
    from fourfold.inputs.models import CROSS

    found = {}
    for entry in entries:
        name, sign, segment = entry.partition("=")
        if not (name and sign):
            raise InputError(f"{flag} takes a slice and one of its segments, as in sex=Male, not {entry!r}.")
        crossed = cells_of(name)
        if (key := CROSS.join(crossed)) in found:
            raise InputError(f"{flag} names the slice {key!r} twice. Keep one.")
        found[key] = CROSS.join(cells_of(segment)) if len(crossed) > 1 and CROSS not in segment else segment.strip()
    return found or None


def cells_of(entry: str) -> tuple[str, ...]:
    """A name that holds a comma goes in double quotes, as in CSV."""
    return tuple(map(str.strip, next(csv.reader([entry.replace("\n", " ")])) or [""]))
