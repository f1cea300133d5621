"""The application, and what its commands have in common."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import App, Group, Parameter

from fourfold.cli.flags import Flags, TableFormat, whole_number
from fourfold.errors import InputError
from fourfold.progress import progress

if TYPE_CHECKING:
    import polars as pl

    from fourfold import Evaluation

app = App(
    name="fourfold",
    help="Evaluate classifiers on a table of predictions.",
    help_format="plaintext",
    help_epilogue="""Examples:
  fourfold report predictions.csv --label y --score p --slice region
  fourfold metrics predictions.parquet --label y --score old --score new
  fourfold check predictions.csv --label y --score p --require "recall >= 0.8"

Exit codes: 0 done or passed, 1 failed, 2 bad input or usage, 3 undecided.""",
    default_parameter=Parameter(negative=(), json_list=False, json_dict=False, show_default=False),
    group_commands=Group("Help", sort_key=9),
    group_arguments=Group("Input", sort_key=0),
    group_parameters=Group("Options", sort_key=1),
)

NO_FLAGS = Flags()
MEASURING, DECIDING, SEGMENTS, WATCHING, WRITING = (
    Group(name, sort_key=place)
    for place, name in enumerate(("Measure", "Decide", "Compare segments", "Watch over time", "Write a file"))
)

Metrics = Annotated[
    tuple[str, ...],
    Parameter(metavar="NAME", help='A metric, such as recall or "fbeta(beta=2)". Repeatable. Default: the usual ones.'),
]
Rules = Annotated[tuple[str, ...], Parameter(metavar="RULE", help='A bound, such as "recall >= 0.8". Repeatable.')]
Confident = Annotated[bool, Parameter(help="Hold the whole interval to each rule, not only the estimate.")]
INTERVAL = Parameter(help="How intervals are computed.", show_default=True)


def option(metavar: str, help: str) -> Parameter:
    return Parameter(metavar=metavar, help=help)


def count(help: str) -> Parameter:
    return Parameter(metavar="N", help=help, converter=whole_number)


Resamples = Annotated[int | None, count("The number of resamples for --interval bootstrap.")]
Fdr = Annotated[float, option("NUMBER", "The false discovery rate to hold. Default: 0.05.")]
Baseline = Annotated[str | None, option("MODEL", "What change(...) in a rule is measured from. Default: the first.")]
MinRows = Annotated[int, count("Skip the rules for segments with fewer rows.")]
Seed = Annotated[int | None, count("The random seed for --interval bootstrap.")]


def example(command: str, flags: str) -> str:
    """In two lines, since the help is wrapped at 80 characters."""
    return f"Example:\n  fourfold {command} run.csv --label y \\\n    {flags}"


def show(
    compute: Callable[["Evaluation[pl.DataFrame]"], "pl.DataFrame"],
    files: tuple[str, ...],
    flags: Flags,
    table_format: TableFormat,
    asked: Sequence[str] = (),
    *,
    features: Sequence[str] = (),
    keys: Sequence[str] = (),
) -> "pl.DataFrame":
    """Load, compute and print. `asked` holds the metrics and rules."""
    from fourfold.cli.loading import load
    from fourfold.cli.output import print_table

    evaluation = load(files, flags, asked, features)
    with progress("Computing", at_once=True):
        table = compute(evaluation)
    print_table(table, table_format, keys=[*flags.by, *keys])
    return table


def with_by(files: Sequence[str], flags: Flags, over: str | None) -> Flags:
    """The column of --over need not be named again with --by. A tally has its own."""
    from fourfold.cli.tallies import tally_files

    return flags if over is None or over in flags.by or tally_files(files) else replace(flags, by=(*flags.by, over))


def interval_options(interval: str, resamples: int | None, seed: int | None) -> dict[str, Any]:
    """Only the options that were given, so that the defaults are the library's."""
    given = {name: value for name, value in {"resamples": resamples, "seed": seed}.items() if value is not None}
    if given and interval != "bootstrap":
        raise InputError(f"--{next(iter(given))} applies only with --interval bootstrap.")
    return {"interval": None if interval == "none" else interval, **given}
