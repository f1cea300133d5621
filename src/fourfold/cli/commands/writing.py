"""The commands that write a file."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from fourfold.cli.commands.shared import (
    NO_FLAGS,
    WRITING,
    Baseline,
    Metrics,
    MinRows,
    Rules,
    app,
    count,
    example,
    option,
    with_by,
)
from fourfold.cli.flags import Files, Flags, inputs, segments, with_dash
from fourfold.cli.terminal import tell
from fourfold.errors import InputError
from fourfold.progress import progress
from fourfold.writing import replacing


@app.command(group=WRITING, sort_key=1, help_epilogue=example("report", "--score p --slice sex --bands age=4"))
def report(
    *files: Files,
    flags: Flags = NO_FLAGS,
    output: Annotated[
        Path, Parameter(alias="-o", metavar="FILE", help="Markdown if it ends in .md. Default: report.html.")
    ] = Path("report.html"),
    title: Annotated[
        str | None, Parameter(metavar="TEXT", help="The heading of the page.", converter=with_dash)
    ] = None,
    metric: Metrics = (),
    require: Rules = (),
    reference: Annotated[str | None, option("MODEL", "The model to compare with. Rules bound the difference.")] = None,
    baseline: Baseline = None,
    min_rows: MinRows = 0,
    focus: Annotated[str | None, option("CLASS", "With --classes, the one whose curves are shown.")] = None,
    against: Annotated[
        tuple[str, ...],
        option("SLICE=SEGMENT", "The segment that the others of its slice are set against. Repeatable."),
    ] = (),
    time: Annotated[tuple[str, ...], option("COLUMN", "A --by column that tells the time. Repeatable.")] = (),
    centres: Annotated[tuple[str, ...], option("COLUMN", "A --by column that names centres. Repeatable.")] = (),
    min_cell: Annotated[int, count("Show nothing that rests on fewer rows; 1 shows everything. Default: 5.")] = 5,
) -> None:
    """Write a report: one HTML page that works offline, or Markdown."""
    from fourfold.cli.destination import tidy_if_terminated, writing
    from fourfold.cli.loading import load

    named = segments(against, "--against")
    for column in (*time, *centres):
        flags = with_by(files, flags, column)
    with writing(output, inputs(files, flags), (".html", ".htm", ".md", ".markdown")):
        evaluation = load(files, flags, [*metric, *require])
        with progress("Writing the report", at_once=True), tidy_if_terminated():
            evaluation.report(
                output,
                title=title,
                metrics=metric or None,
                rules=require,
                reference=reference,
                against=named,
                baseline=baseline,
                min_rows=min_rows,
                focus=focus,
                time=time,
                centres=centres,
                min_cell=min_cell,
            )
    tell("Wrote", str(output))


@app.command(group=WRITING, sort_key=2, help_epilogue=example("tally", "--score p --digits 3 -o day.parquet"))
def tally(
    *files: Files,
    flags: Flags = NO_FLAGS,
    output: Annotated[Path, Parameter(alias="-o", metavar="FILE", help="The Parquet file to write.")],
    digits: Annotated[int | None, count("Pool scores to this many significant digits. Default: exact.")] = None,
) -> None:
    """Reduce many rows to a small file that the other commands read."""
    from fourfold.cli.destination import tidy_if_terminated, writing
    from fourfold.cli.loading import tallied
    from fourfold.cli.tallies import holds_tally

    if flags.level != NO_FLAGS.level:
        raise InputError("A tally holds no intervals. Give --level to the command that reads it.")
    with writing(output, inputs(files, flags), (".parquet",)):
        if output.exists() and not holds_tally(output):
            raise InputError(f"{str(output)!r} exists, and only a tally is replaced. Choose another --output.")
        cells = tallied(files, flags, digits)
        with tidy_if_terminated(), replacing(output) as file:
            cells.write_parquet(file)
    tell("Wrote", str(output))


@app.command(group=WRITING, sort_key=3, help_epilogue=example("calibrator", "--score p > calibrator.json"))
def calibrator(
    *files: Files,
    flags: Flags = NO_FLAGS,
    method: Annotated[
        Literal["logistic", "isotonic", "smooth", "temperature"],
        Parameter(help="The form of the map.", show_default=True),
    ] = "logistic",
    of: Annotated[str | None, option("MODEL", "The model to recalibrate, if there are several.")] = None,
) -> None:
    """Print a map to calibrated probabilities, as JSON."""
    from fourfold.cli.loading import load
    from fourfold.cli.output import print_text
    from fourfold.cli.wording import calling

    with calling(model="--of"):
        print_text(load(files, flags).calibrator(method, model=of).to_json() + "\n")
