"""From files and flags to a table, and from the table to an evaluation."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import polars as pl

import fourfold as ff
from fourfold.cli.flags import Flags, bands, by_model, expanded, folds, row_ids, slices, threshold
from fourfold.cli.outcomes import Outcomes
from fourfold.cli.readers import Columns, Join, Reader, Sql, class_name, definition, parquet_files, reading, scan_table
from fourfold.cli.tallies import open_tallies, refuse_damaged, tally_files
from fourfold.cli.terminal import tell
from fourfold.cli.wording import COMMAND, calling
from fourfold.errors import InputError, listing
from fourfold.evaluation import worded
from fourfold.inputs.paths import require_distinct
from fourfold.metrics.catalog import BUILT_IN, parsed
from fourfold.metrics.declaration import column_options
from fourfold.progress import progress

_MOST_SEGMENTS_COMPARED = 10_000


def load(
    files: Sequence[str], flags: Flags, asked: Sequence[str] = (), features: Sequence[str] = ()
) -> "ff.Evaluation[pl.DataFrame]":
    """Read the columns in use once, because most results take several passes over them."""
    if tallies := tally_files(files):
        return worded(open_tallies(tallies, flags), COMMAND)
    with progress("Reading", at_once=True):
        scan = read_table(files, flags, _option_columns(asked), features)
        with reading(listing(files)):
            table = scan.collect()
    _tell_of_missing_values(table, flags)
    _tell_of_lookalike_groups(table, flags)
    found = worded(
        ff.evaluate(table, **roles(flags), level=flags.level, proxy=flags.proxy, abstain=flags.abstain), COMMAND
    )
    return found.top_label() if flags.top_label else found


def read_table(
    files: Sequence[str], flags: Flags, amounts: Sequence[str] = (), features: Sequence[str] = ()
) -> pl.LazyFrame:
    """The columns that the flags name, checked and typed."""
    files = expanded(files)
    # Slips in the flags are refused before a large file is read.
    if not (flags.score or flags.classes):
        refuse_damaged(files)
        raise InputError("Name the columns with --label and --score, as in --label y --score p.")
    if threshold(flags) is not None and flags.flagged is not None:
        raise InputError("--flagged reads decisions that are already made, so --threshold does not apply. Drop one.")
    outcomes = Outcomes.of(flags)
    join = _join(flags, outcomes)
    with reading(listing(files)):
        require_distinct(
            each for path in map(Path, files) for each in (parquet_files(path) if path.is_dir() else [path])
        )
    dated = tuple(name for name, bins in bands(flags).items() if isinstance(bins, str))
    columns = Columns(
        **outcomes.to_read,
        weights=_given(flags.weight, flags.frequency),
        banded=(*(name for name in bands(flags) if name not in dated), *amounts),
        dated=dated,
        keys=(*_grouping_columns(flags), *_given(flags.cluster), *row_ids(flags)),
        features=(*features, *_given(flags.proxy)),
        positive=flags.positive,
        flagged=flags.flagged,
        allow_missing=flags.missing != "raise" or flags.abstain is not None,
    )
    return scan_table(
        files,
        columns,
        Reader(
            encoding=flags.encoding, sheet=flags.sheet, has_header=not flags.no_header, file_column=flags.file_column
        ),
        join=join,
        definitions=[definition(entry) for entry in flags.define],
        filters=[Sql(entry) for entry in flags.where],
    )


def _join(flags: Flags, outcomes: Outcomes) -> Join | None:
    if flags.on is not None and flags.by_position:
        raise InputError("Give --on to match rows by their ids, or --by-position, but not both.")
    if (flags.join is not None) != (flags.on is not None or flags.by_position):
        raise InputError(
            "--join and --on go together, as in --join labels.csv --on id. "
            "If the rows have no ids but are in the same order, pass --join labels.csv --by-position."
        )
    if flags.on in (*outcomes.stored, *outcomes.names):
        raise InputError("--on names the column of ids that both files hold, which is neither the label nor a score.")
    repeats = folds(flags)[:-1]
    return (
        None
        if flags.join is None
        else Join(
            flags.join,
            flags.on,
            outcomes.stored,
            (
                *_given(flags.model),
                *repeats,
                *(name for name in row_ids(flags) if name != flags.on and len(row_ids(flags)) > 1),
            ),
        )
    )


def roles(flags: Flags) -> dict[str, Any]:
    """The arguments that `evaluate` and `tally` share."""
    same = ("inclusive", "weight", "frequency", "cluster", "model", "missing", "prevalence")
    return {name: getattr(flags, name) for name in same} | {
        **Outcomes.of(flags).roles,
        "by": [group(name, flags) for name in flags.by],
        "slices": [tuple(group(name, flags) for name in names) for names in slices(flags)],
        "positive": None if flags.positive is None else class_name(flags.positive),
        "fold": folds(flags),
        "row_id": row_ids(flags) or None,
        "scale": by_model(flags.scale, "--scale", "probability", "logit"),
        "direction": by_model(flags.direction, "--direction", "higher", "lower"),
        "threshold": threshold(flags),
    }


def tallied(files: Sequence[str], flags: Flags, digits: int | None) -> pl.DataFrame:
    if tally_files(files):
        raise InputError("These files are tallies already. The other commands merge as many as you name.")
    for flag, is_given in {"--proxy": flags.proxy, "--abstain": flags.abstain, "--top-label": flags.top_label}.items():
        if is_given:
            raise InputError(
                f"{flag} needs the rows, which a tally does not keep. Give the rows to the other commands."
            )
    with progress("Tallying", at_once=True):
        scan = read_table(files, flags)
        with reading(listing(files)):
            return ff.tally(scan, **roles(flags), digits=digits)


def group(name: str, flags: Flags) -> str | pl.Expr:
    """A column to group by, banded if --bands names it."""
    bins = bands(flags).get(name)
    with calling(bins="--bands"):
        return name if bins is None else ff.bands(name, bins)


def _option_columns(asked: Sequence[str]) -> list[str]:
    """The columns that metrics name, as `cost(fp=5, fn=amount)` does, also within a rule."""
    calls = (call for text in asked for call in re.finditer(r"""(\w+)\s*\((?:[^()"']|"[^"]*"|'[^']*')*\)""", text))
    metrics = (parsed(call[0]) for call in calls if call[1] in BUILT_IN)
    return [name for metric in metrics for name in column_options(metric).values() if isinstance(name, str)]


def _given(*names: str | None) -> tuple[str, ...]:
    return tuple(name for name in names if name is not None)


def _grouping_columns(flags: Flags) -> list[str]:
    return list(
        dict.fromkeys(
            [*flags.by, *folds(flags), *(name for names in slices(flags) for name in names), *_given(flags.model)]
        )
    )


def _tell_of_missing_values(table: pl.DataFrame, flags: Flags) -> None:
    if flags.missing == "raise":
        return
    outcomes, is_estimated = Outcomes.of(flags), flags.missing == "estimate"
    names = outcomes.scores if is_estimated else outcomes.names
    # A refusal to answer costs no row.
    names = [name for name in names if not flags.abstain or name in outcomes.stored]
    needed = [table[name] for name in _given(*names, flags.weight, flags.frequency)]
    gaps = [(column.fill_nan(None) if column.dtype.is_float() else column).is_null() for column in needed]
    if gaps and (count := pl.select(pl.any_horizontal(gaps).sum()).item()):
        lacking = "score or weight" if is_estimated or not flags.label else "label, score or weight"
        tell("Note:", f"{count:,} of {table.height:,} rows lack a {lacking}, and are left out.")
    if is_estimated and isinstance(outcomes.label, str) and (count := table[outcomes.label].null_count()):
        assumed = "Estimates assume that a score means the same in them as in the labelled rows."
        tell("Note:", f"{count:,} of {table.height:,} rows lack a label. {assumed}")


def _tell_of_lookalike_groups(table: pl.DataFrame, flags: Flags) -> None:
    """Codes stay as typed, but `White` beside `white` is more often a slip than two groups."""
    for name in _grouping_columns(flags):
        if table[name].dtype != pl.String:
            continue
        spellings = defaultdict(list)
        for value in table[name].drop_nulls().unique(maintain_order=True).head(_MOST_SEGMENTS_COMPARED):
            spellings[unicodedata.normalize("NFKC", value).casefold().rstrip(".")].append(value)
        if alike := next((values for values in spellings.values() if len(values) > 1), None):
            tell("Note:", f"{name!r} holds {listing(alike)}, which look alike but count as different groups.")
