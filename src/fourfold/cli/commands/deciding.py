"""The commands that end in a choice or a verdict."""

from typing import Annotated

from cyclopts import Parameter

from fourfold.cli.commands.shared import DECIDING, NO_FLAGS, Confident, Metrics, Rules, app, example, option, show
from fourfold.cli.flags import Files, Flags, Format, numbers
from fourfold.errors import InputError


@app.command(
    group=DECIDING,
    sort_key=1,
    help_epilogue=example("check", '--score p --require "recall >= 0.8"')
    + "\n\nExit codes: 0 all pass, 1 any fails, 2 bad input or usage, 3 undecided.",
)
def check(
    *files: Files,
    flags: Flags = NO_FLAGS,
    require: Rules,
    confident: Confident = False,
    reference: Annotated[str | None, option("MODEL", "Bound each model's difference from this one.")] = None,
    format: Format = "table",
) -> int:
    """Gate a pipeline on rules, by the exit code."""
    # More decimals, so that a near miss does not read as the bound itself.
    table = show(
        lambda ev: ev.check(require, confident=confident, reference=reference),
        files,
        flags,
        format,
        require,
        decimals=6,
    )
    verdicts = set(table["verdict"])
    return 1 if "fail" in verdicts else 0 if verdicts == {"pass"} else 3


@app.command(group=DECIDING, sort_key=2, help_epilogue=example("threshold", '--score p --minimize "cost(fp=1, fn=20)"'))
def threshold(
    *files: Files,
    flags: Flags = NO_FLAGS,
    maximize: Annotated[str | None, option("METRIC", "The metric to make highest.")] = None,
    minimize: Annotated[str | None, option("METRIC", 'The one to make lowest, such as "cost(fp=1, fn=20)".')] = None,
    require: Rules = (),
    confident: Confident = False,
    format: Format = "table",
) -> None:
    """Choose the best threshold that meets your rules."""
    if flags.threshold:
        raise InputError("This command chooses the threshold itself. Leave out --threshold.")
    show(
        lambda ev: ev.choose_threshold(maximize=maximize, minimize=minimize, require=require, confident=confident),
        files,
        flags,
        format,
        [maximize or "", minimize or "", *require],
    )


@app.command(group=DECIDING, sort_key=3, help_epilogue=example("sweep", "--score p --thresholds 0.25,0.5,0.75"))
def sweep(
    *files: Files,
    flags: Flags = NO_FLAGS,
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
    show(lambda ev: ev.sweep(cuts, metrics=metric) if metric else ev.sweep(cuts), files, flags, format, metric)
