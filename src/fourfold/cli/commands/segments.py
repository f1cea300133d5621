"""The commands that set the segments of a slice against each other."""

from dataclasses import replace
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from fourfold.cli.commands.shared import NO_FLAGS, SEGMENTS, Fdr, Metrics, app, count, example, option, show
from fourfold.cli.flags import Files, Flags, Format, segments, slices
from fourfold.cli.terminal import tell
from fourfold.errors import InputError


@app.command(group=SEGMENTS, sort_key=1, help_epilogue=example("gaps", "--score p --slice sex --reference sex=Male"))
def gaps(
    *files: Files,
    flags: Flags = NO_FLAGS,
    metric: Metrics = (),
    reference: Annotated[
        tuple[str, ...],
        option("SLICE=SEGMENT", "What to set segments against, or `highest`. Repeatable. Default: the rest."),
    ] = (),
    contrast: Annotated[
        Literal["difference", "ratio"], Parameter(help="What the interval bounds.", show_default=True)
    ] = "difference",
    format: Format = "table",
) -> None:
    """Print each segment's gap from the rest, from the highest or from one."""
    against: Any = "highest" if reference == ("highest",) else segments(reference, "--reference")
    show(lambda ev: ev.gaps(metric or None, reference=against, contrast=contrast), files, flags, format, metric)


@app.command(group=SEGMENTS, sort_key=2, help_epilogue=example("fairness", "--score p --slice sex --slice race"))
def fairness(
    *files: Files,
    flags: Flags = NO_FLAGS,
    min_rows: Annotated[int, count("Pass over segments with fewer rows. Default: 30.")] = 30,
    format: Format = "table",
) -> None:
    """Print the widest gap in each criterion of fairness."""
    show(lambda ev: ev.fairness(min_rows=min_rows), files, flags, format)


@app.command(group=SEGMENTS, sort_key=3, help_epilogue=example("weak-slices", "--score p --slice sex --bands age=4"))
def weak_slices(
    *files: Files,
    flags: Flags = NO_FLAGS,
    metric: Annotated[str | None, option("NAME", "The metric to judge segments by.")] = None,
    depth: Annotated[int, count("How many columns to cross at most. Default: 2.")] = 2,
    min_rows: Annotated[int, count("Pass over segments with fewer rows. Default: 50.")] = 50,
    fdr: Fdr = 0.05,
    format: Format = "table",
) -> None:
    """Search the --slice and --bands columns for weak segments."""
    from fourfold.cli.loading import group
    from fourfold.cli.tallies import sliced_columns, tally_files

    named = list(dict.fromkeys(name for names in slices(flags) for name in names))
    columns = [group(name, flags) for name in named]
    if not columns and (tallies := tally_files(files)):
        columns += sliced_columns(tallies[0])
    if not columns:
        raise InputError("Name the columns to search with --slice or --bands.")
    found = show(
        lambda ev: ev.weak_slices(columns, metric=metric, depth=depth, min_rows=min_rows, fdr=fdr),
        files,
        # These are the columns to search. As slices of the evaluation, none of them would be banded.
        replace(flags, slice=()),
        format,
        [metric or ""],
        features=named,
    )
    if found.is_empty() and format in ("table", "markdown"):
        tell("Note:", "No segment stands out by more than chance would explain.")
