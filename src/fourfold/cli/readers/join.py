"""Labels from a second file."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from fourfold.cli.readers.columns import LINE, Cells, Columns, Wanted, as_text, slot
from fourfold.cli.readers.files import Reader
from fourfold.cli.readers.header import AbsentColumnsError
from fourfold.cli.readers.numbers import parse_numbers
from fourfold.cli.readers.source import Source
from fourfold.cli.terminal import tell
from fourfold.errors import InputError

_ID, _MATCHED = "fourfold:id", "fourfold:matched"


@dataclass(frozen=True)
class Join:
    """`labels` are the label's columns in `path`. Rows match by the ids in `on` or, without it, by their position.

    An id may recur among the predictions, but only once for each value of `within`: the model and the repeat.
    """

    path: str
    on: str | None
    labels: Sequence[str]
    within: Sequence[str] = ()


def read_joined(
    sources: Sequence[Source], other: Source, join: Join, wanted: Wanted, columns: Columns, reader: Reader
) -> list[Cells]:
    """The label comes from the other file, and so does any column that the predictions lack."""
    theirs = dict(zip(columns.labels, join.labels, strict=True))
    # A header is told from data by its first name, and classes are often numbers.
    ids = [] if join.on is None else [join.on]
    first_names = ids if columns.has_classes else []
    own = [name for name in dict.fromkeys([*first_names, *wanted.names, *ids]) if name not in theirs]
    try:
        first = reader.read(sources[0], replace(wanted, names=tuple(own)))
    except AbsentColumnsError as error:
        own = [name for name in own if name not in error.names or name in (*ids, *columns.scores, *columns.predictions)]
        if not own:
            raise
        first = reader.read(sources[0], replace(wanted, names=tuple(own)))
    files = [first, *(reader.read(source, replace(wanted, names=tuple(own))) for source in sources[1:])]

    stored = {name: theirs.get(name, name) for name in wanted.names if name not in own}
    labels = reader.read(other, replace(wanted, names=tuple(dict.fromkeys([*first_names, *stored.values(), *ids]))))
    if join.on is None:
        _refuse_misaligned([*sources, other], files, labels)
    taken = [pl.col(slot(there)).alias(slot(here)) for here, there in stored.items()]
    labels = replace(labels, frame=labels.frame.select(LINE, _id(join.on), *taken))
    _refuse_repeats([labels], join.on, [], "Keep one row for each id.")
    # Each file has its own decimal mark.
    numbers = parse_numbers(labels, replace(columns, allow_missing=True), [n for n in columns.numbers if n in stored])
    table = labels.frame.with_columns(*numbers, pl.lit(True).alias(_MATCHED)).drop(LINE).collect()

    frames = [cells.frame.with_columns(_id(join.on)) for cells in files]
    predicted = pl.concat(frame.select(_ID) for frame in frames)
    if unused := table.lazy().join(predicted, on=_ID, how="anti").select(pl.len()).collect().item():
        tell("Note:", f"{unused:,} of {table.height:,} rows of {labels.origin} match no prediction, and are left out.")
    return [
        replace(cells, frame=frame.join(table.lazy(), on=_ID, how="left", maintain_order="left"), joined=labels.origin)
        for cells, frame in zip(files, frames, strict=True)
    ]


def check_matches(files: Sequence[Cells], join: Join, columns: Columns) -> None:
    """For the rows that --where has kept."""
    within = [as_text(name).alias(f"within {index}") for index, name in enumerate(join.within)]
    advice = (
        "Keep one row for each id with --where or, in long data, name the models' column with --model, "
        "or the repeats' with --fold repeat,fold."
        if join.on is not None
        else "Each file is paired with all the labels, so tell the files apart, as in --file-column file --model file."
    )
    _refuse_repeats([replace(cells, joined=None) for cells in files], join.on, within, advice)
    unmatched = pl.col(_MATCHED).is_null()
    for cells in files:
        if not (row := cells.first(unmatched)):
            continue
        count, total = cells.frame.select(unmatched.sum(), pl.len()).collect().row(0)
        problem = (
            f"{count:,} of {total:,} rows of {cells.origin} have no match in {cells.joined}, "
            f"such as {cells.unit} {row[LINE]}, where {join.on!r} is {row[_ID] or ''!r}."
        )
        # The labels of the newest day's file may not have come yet.
        if not any(each.first(~unmatched) for each in files):
            raise InputError(f"{problem} Check --on, and that both files write the ids alike.")
        if not columns.allow_missing:
            raise InputError(f"{problem} Pass --missing drop to leave them out, or --missing estimate.")
        tell("Note:", f"{problem} Their labels count as missing.")


def _refuse_misaligned(sources: Sequence[Source], files: Sequence[Cells], labels: Cells) -> None:
    for source in (source for source in sources if source.is_folder):
        raise InputError(f"{source.name} is a folder, which keeps no order of rows. Match them by an id with --on.")
    heights = []
    for cells in (labels, *files):
        height, last = cells.frame.select(pl.len(), pl.col(LINE).max()).collect().row(0)
        # In a file of one column, a missing value looks like this, and leaving it out would shift the rows below.
        if cells.first_empty is not None and cells.first_empty < last:
            raise InputError(
                f"{cells.place(cells.first_empty)} is empty, so --by-position cannot tell whether it counts. "
                "Write NA there for a missing value, or else remove it."
            )
        heights.append(height)
        if height != heights[0]:
            raise InputError(
                f"{cells.origin} has {height:,} rows, but {labels.origin} has {heights[0]:,}. "
                "With --by-position they must have equally many. Otherwise match them by an id with --on."
            )


def _id(name: str | None) -> pl.Expr:
    """Ids match by their text. pandas writes `7.0` for 7 once a column has had a gap."""
    if name is None:
        return pl.int_range(1, pl.len() + 1).cast(pl.String).alias(_ID)
    return as_text(name).str.normalize("NFC").str.replace(r"^(-?\d+)\.0$", "${1}").replace("", None).alias(_ID)


def _refuse_repeats(files: Sequence[Cells], name: str | None, within: list[pl.Expr], advice: str) -> None:
    rows = pl.concat(
        cells.frame.select(_ID, pl.col(LINE).cast(pl.Int64), key=pl.struct(_ID, *within), file=pl.lit(index))
        for index, cells in enumerate(files)
    )
    repeats = rows.filter(pl.col(_ID).is_not_null() & ~pl.col("key").is_first_distinct()).head(1).collect()
    for value, line, _, index in repeats.rows():
        repeated = f"position {value} comes" if name is None else f"{name!r} holds {value[:60]!r}"
        raise InputError(f"{files[index].place(line)}: {repeated} a second time. {advice}")
