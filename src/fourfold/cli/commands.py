"""The commands. Each loads an evaluation, calls one of its methods and prints the result."""

from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import App, Group, Parameter

from fourfold.cli.flags import Files, Flags, Format, TableFormat, inputs, numbers, slices, whole_number, with_dash
from fourfold.cli.terminal import progress, tell
from fourfold.errors import InputError
from fourfold.writing import replacing

# What needs Polars is imported once a command runs, to keep --help quick.
if TYPE_CHECKING:
    import polars as pl

    from fourfold import Evaluation

app = App(
    name="fourfold",
    help="Evaluate binary classifiers on a table of predictions.",
    help_format="plaintext",
    help_epilogue="""Examples:
  fourfold report predictions.csv --label y --score p --slice region
  fourfold metrics predictions.parquet --label y --score old --score new
  fourfold check predictions.csv --label y --score p --require "recall >= 0.8"

Exit codes: 0 done or passed, 1 failed, 2 bad input or usage, 3 undecided.""",
    default_parameter=Parameter(negative=(), json_list=False, json_dict=False, show_default=False),
    group_arguments=Group("Input", sort_key=0),
    group_parameters=Group("Options", sort_key=1),
)

_NO_FLAGS = Flags()

Metrics = Annotated[
    tuple[str, ...],
    Parameter(metavar="NAME", help='A metric, such as recall or "fbeta(beta=2)". Repeatable. Default: the usual ones.'),
]
Rules = Annotated[tuple[str, ...], Parameter(metavar="RULE", help='A bound, such as "recall >= 0.8". Repeatable.')]
Confident = Annotated[bool, Parameter(help="Hold the whole interval to each rule, not only the estimate.")]
_INTERVAL = Parameter(help="How intervals are computed.", show_default=True)


def _option(metavar: str, help: str) -> Parameter:
    return Parameter(metavar=metavar, help=help)


def _count(help: str) -> Parameter:
    return Parameter(metavar="N", help=help, converter=whole_number)


Resamples = Annotated[int | None, _count("The number of resamples for --interval bootstrap.")]
Seed = Annotated[int | None, _count("The random seed for --interval bootstrap.")]


def _example(command: str, flags: str) -> str:
    return f"Example:\n  fourfold {command} run.csv --label y {flags}"


@app.command(sort_key=1, help_epilogue=_example("report", "--score p --slice sex --bands age=4"))
def report(
    *files: Files,
    flags: Flags = _NO_FLAGS,
    output: Annotated[Path, Parameter(alias="-o", metavar="FILE", help="Default: report.html.")] = Path("report.html"),
    title: Annotated[
        str | None, Parameter(metavar="TEXT", help="The heading of the page.", converter=with_dash)
    ] = None,
    metric: Metrics = (),
    require: Rules = (),
    reference: Annotated[str | None, _option("MODEL", "The model to compare with. Rules bound the difference.")] = None,
) -> None:
    """Write a report: one HTML page that works offline."""
    from fourfold.cli.destination import tidy_if_terminated, writing
    from fourfold.cli.loading import load

    with writing(output, inputs(files, flags), (".html", ".htm")):
        evaluation = load(files, flags)
        with progress("Writing the report"), tidy_if_terminated():
            evaluation.report(output, title=title, metrics=metric or None, rules=require, reference=reference)
    tell("Wrote", str(output))


@app.command(sort_key=2, help_epilogue=_example("metrics", "--score p --slice region --metric recall"))
def metrics(
    *files: Files,
    flags: Flags = _NO_FLAGS,
    metric: Metrics = (),
    interval: Annotated[Literal["analytic", "bootstrap", "none"], _INTERVAL] = "analytic",
    resamples: Resamples = None,
    seed: Seed = None,
    format: Format = "table",
) -> None:
    """Print metrics with their intervals."""
    options = _interval_options(interval, resamples, seed)
    _show(lambda ev: ev.metrics(metric or None, **options), files, flags, format, spinner=interval != "bootstrap")


@app.command(sort_key=3, help_epilogue=_example("sweep", "--score p --thresholds 0.25,0.5,0.75"))
def sweep(
    *files: Files,
    flags: Flags = _NO_FLAGS,
    thresholds: Annotated[
        str | None,
        Parameter(
            metavar="NUMBERS", help="Such as 0.25,0.5. Default: every distinct score.", allow_leading_hyphen=True
        ),
    ] = None,
    metric: Metrics = (),
    format: Format = "table",
) -> None:
    """Print counts and metrics at many thresholds."""
    if flags.threshold:
        raise InputError("The sweep tries many thresholds. List them with --thresholds, and leave out --threshold.")
    cuts = None if thresholds is None else numbers(thresholds, "--thresholds")
    _show(lambda ev: ev.sweep(cuts, metrics=metric) if metric else ev.sweep(cuts), files, flags, format)


@app.command(sort_key=4, help_epilogue=_example("compare", "--score old --score new --metric roc_auc"))
def compare(
    *files: Files,
    flags: Flags = _NO_FLAGS,
    metric: Metrics = (),
    reference: Annotated[str | None, _option("MODEL", "The model to subtract. Default: the first.")] = None,
    interval: Annotated[Literal["analytic", "bootstrap"], _INTERVAL] = "analytic",
    resamples: Resamples = None,
    seed: Seed = None,
    format: Format = "table",
) -> None:
    """Print each model's difference from a reference model."""
    options: dict[str, Any] = {"reference": reference, **_interval_options(interval, resamples, seed)}
    _show(lambda ev: ev.compare(metric or None, **options), files, flags, format, spinner=interval != "bootstrap")


@app.command(sort_key=5, help_epilogue=_example("threshold", '--score p --minimize "cost(fp=1, fn=20)"'))
def threshold(
    *files: Files,
    flags: Flags = _NO_FLAGS,
    maximize: Annotated[str | None, _option("METRIC", "The metric to make highest.")] = None,
    minimize: Annotated[str | None, _option("METRIC", 'The one to make lowest, such as "cost(fp=1, fn=20)".')] = None,
    require: Rules = (),
    confident: Confident = False,
    format: Format = "table",
) -> None:
    """Choose the best threshold that meets your rules."""
    if flags.threshold:
        raise InputError("This command chooses the threshold itself. Leave out --threshold.")
    _show(
        lambda ev: ev.choose_threshold(maximize=maximize, minimize=minimize, require=require, confident=confident),
        files,
        flags,
        format,
    )


@app.command(sort_key=6, help_epilogue=_example("weak-slices", "--score p --slice sex --bands age=4"))
def weak_slices(
    *files: Files,
    flags: Flags = _NO_FLAGS,
    metric: Annotated[str | None, _option("NAME", "The metric to judge segments by.")] = None,
    depth: Annotated[int, _count("How many columns to cross at most. Default: 2.")] = 2,
    min_rows: Annotated[int, _count("Pass over segments with fewer rows. Default: 50.")] = 50,
    fdr: Annotated[float, _option("NUMBER", "The false discovery rate to hold. Default: 0.05.")] = 0.05,
    format: Format = "table",
) -> None:
    """Search the --slice and --bands columns for weak segments."""
    from fourfold.cli.loading import group
    from fourfold.cli.tallies import sliced_columns, tally_files

    columns = [group(name, flags) for name in dict.fromkeys(name for names in slices(flags) for name in names)]
    if not columns and (tallies := tally_files(files)):
        columns += sliced_columns(tallies[0])
    if not columns:
        raise InputError("Name the columns to search with --slice or --bands.")
    found = _show(
        lambda ev: ev.weak_slices(columns, metric=metric, depth=depth, min_rows=min_rows, fdr=fdr), files, flags, format
    )
    if found.is_empty() and format == "table":
        tell("Note:", "No segment stands out by more than chance would explain.")


@app.command(
    sort_key=7,
    help_epilogue=_example("check", '--score p --require "recall >= 0.8"')
    + "\n\nExit codes: 0 all pass, 1 any fails, 2 bad input or usage, 3 undecided.",
)
def check(
    *files: Files,
    flags: Flags = _NO_FLAGS,
    require: Rules,
    confident: Confident = False,
    reference: Annotated[str | None, _option("MODEL", "Bound each model's difference from this one.")] = None,
    format: Format = "table",
) -> int:
    """Gate a pipeline on rules, by the exit code."""
    # More decimals, so that a near miss does not read as the bound itself.
    table = _show(
        lambda ev: ev.check(require, confident=confident, reference=reference), files, flags, format, decimals=6
    )
    verdicts = set(table["verdict"])
    return 1 if "fail" in verdicts else 0 if verdicts == {"pass"} else 3


@app.command(sort_key=8, help_epilogue=_example("tally", "--score p --digits 3 -o day.parquet"))
def tally(
    *files: Files,
    flags: Flags = _NO_FLAGS,
    output: Annotated[Path, Parameter(alias="-o", metavar="FILE", help="The Parquet file to write.")],
    digits: Annotated[int | None, _count("Pool scores to this many significant digits. Default: exact.")] = None,
) -> None:
    """Reduce many rows to a small file that the other commands read."""
    from fourfold.cli.destination import tidy_if_terminated, writing
    from fourfold.cli.loading import tallied
    from fourfold.cli.tallies import holds_tally

    if flags.level != _NO_FLAGS.level:
        raise InputError("A tally holds no intervals. Give --level to the command that reads it.")
    with writing(output, inputs(files, flags), (".parquet",)):
        if output.exists() and not holds_tally(output):
            raise InputError(f"{str(output)!r} exists, and only a tally is replaced. Choose another --output.")
        cells = tallied(files, flags, digits)
        with tidy_if_terminated(), replacing(output) as file:
            cells.write_parquet(file)
    tell("Wrote", str(output))


def _show(
    compute: Callable[["Evaluation[pl.DataFrame]"], "pl.DataFrame"],
    files: tuple[str, ...],
    flags: Flags,
    table_format: TableFormat,
    *,
    spinner: bool = True,
    decimals: int = 4,
) -> "pl.DataFrame":
    """Load, compute and print. The bootstrap needs no spinner: it shows its own progress."""
    from fourfold.cli.loading import load
    from fourfold.cli.output import print_table

    evaluation = load(files, flags)
    with progress("Computing") if spinner else nullcontext():
        table = compute(evaluation)
    print_table(table, table_format, keys=flags.by, decimals=decimals)
    return table


def _interval_options(interval: str, resamples: int | None, seed: int | None) -> dict[str, Any]:
    """Only the options that were given, so that the defaults are the library's."""
    given = {name: value for name, value in {"resamples": resamples, "seed": seed}.items() if value is not None}
    if given and interval != "bootstrap":
        raise InputError(f"--{next(iter(given))} applies only with --interval bootstrap.")
    return {"interval": None if interval == "none" else interval, **given}
