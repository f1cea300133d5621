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
    """`labels` are the label's columns in `path`. In long data an id recurs, but only once for each `model`."""

    path: str
    on: str
    labels: Sequence[str]
    model: str | None = None


def read_joined(
    sources: Sequence[Source], other: Source, join: Join, wanted: Wanted, columns: Columns, reader: Reader
) -> list[Cells]:
    """The label comes from the other file, and so does any column that the predictions lack."""
    theirs = dict(zip(columns.labels, join.labels, strict=True))
    # A header is told from data by its first name, and classes are often numbers.
    first_names = [join.on] * columns.has_classes
    own = [name for name in dict.fromkeys([*first_names, *wanted.names, join.on]) if name not in theirs]
    try:
        first = reader.read(sources[0], replace(wanted, names=tuple(own)))
    except AbsentColumnsError as error:
        own = [
            name for name in own if name not in error.names or name in (join.on, *columns.scores, *columns.predictions)
        ]
        first = reader.read(sources[0], replace(wanted, names=tuple(own)))
    files = [first, *(reader.read(source, replace(wanted, names=tuple(own))) for source in sources[1:])]

    stored = {name: theirs.get(name, name) for name in wanted.names if name not in own}
    labels = reader.read(other, replace(wanted, names=tuple(dict.fromkeys([*first_names, *stored.values(), join.on]))))
    taken = [pl.col(slot(there)).alias(slot(here)) for here, there in stored.items()]
    labels = replace(labels, frame=labels.frame.select(LINE, _id(join.on), *taken))
    _refuse_repeats([labels], join.on, [], "Keep one row for each id.")
    # Each file has its own decimal mark.
    numbers = parse_numbers(labels, replace(columns, allow_missing=True), [n for n in columns.numbers if n in stored])
    table = labels.frame.with_columns(*numbers, pl.lit(True).alias(_MATCHED)).drop(LINE).collect()

    frames = [cells.frame.with_columns(_id(join.on)) for cells in files]
    ids = pl.concat(frame.select(_ID) for frame in frames)
    if unused := table.lazy().join(ids, on=_ID, how="anti").select(pl.len()).collect().item():
        tell("Note:", f"{unused:,} of {table.height:,} rows of {labels.origin} match no prediction, and are left out.")
    return [
        replace(cells, frame=frame.join(table.lazy(), on=_ID, how="left", maintain_order="left"), joined=labels.origin)
        for cells, frame in zip(files, frames, strict=True)
    ]


def check_matches(files: Sequence[Cells], join: Join, columns: Columns) -> None:
    """For the rows that --where has kept."""
    within = [] if join.model is None else [as_text(join.model)]
    advice = "Keep one row for each id with --where or, in long data, name the models' column with --model."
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


def _id(name: str) -> pl.Expr:
    """Ids match by their text. pandas writes `7.0` for 7 once a column has had a gap."""
    return as_text(name).str.normalize("NFC").str.replace(r"^(-?\d+)\.0$", "${1}").replace("", None).alias(_ID)


def _refuse_repeats(files: Sequence[Cells], name: str, within: list[pl.Expr], advice: str) -> None:
    rows = pl.concat(
        cells.frame.select(_ID, pl.col(LINE).cast(pl.Int64), key=pl.struct(_ID, *within), file=pl.lit(index))
        for index, cells in enumerate(files)
    )
    repeats = rows.filter(pl.col(_ID).is_not_null() & ~pl.col("key").is_first_distinct()).head(1).collect()
    for value, line, _, index in repeats.rows():
        raise InputError(f"{files[index].place(line)}: {name!r} holds {value[:60]!r} a second time. {advice}")
