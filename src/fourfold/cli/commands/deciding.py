"""The commands that end in a choice or a verdict."""

from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

from fourfold.cli.commands.shared import (
    DECIDING,
    NO_FLAGS,
    Baseline,
    Confident,
    Metrics,
    MinRows,
    Rules,
    app,
    example,
    option,
    show,
)
from fourfold.cli.flags import Files, Flags, Format, numbers
from fourfold.cli.terminal import tell
from fourfold.cli.wording import calling
from fourfold.errors import InputError

if TYPE_CHECKING:
    import polars as pl

    from fourfold import Evaluation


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
    baseline: Baseline = None,
    min_rows: MinRows = 0,
    format: Format = "table",
) -> int:
    """Gate a pipeline on rules, by the exit code."""
    table = show(
        lambda ev: ev.check(require, confident=confident, reference=reference, baseline=baseline, min_rows=min_rows),
        files,
        flags,
        format,
        require,
    )
    if "fail" in table["verdict"]:
        return 1
    # A rule that was skipped everywhere has not been met anywhere.
    passed = table.filter(verdict="pass").select("model", "rule").unique()
    if unmet := table.filter(verdict="skipped").join(passed, ["model", "rule"], "anti")["rule"].to_list():
        tell("Note:", f"{unmet[0]!r} is met nowhere: --min-rows {min_rows} leaves nothing to pass.")
    return 3 if unmet or passed.is_empty() or "undecided" in table["verdict"] else 0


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
    curve: Annotated[Literal["roc", "decision"] | None, Parameter(help="Print this curve, with its band.")] = None,
    format: Format = "table",
) -> None:
    """Print counts and metrics at many thresholds."""
    if flags.threshold:
        raise InputError("The sweep tries many thresholds. List them with --thresholds, and leave out --threshold.")
    cuts = None if thresholds is None else numbers(thresholds, "--thresholds")
    if curve and (metric or (cuts and curve == "roc")):
        raise InputError(f"--curve {curve} takes no {'--metric' if metric else '--thresholds'}. Leave it out.")

    def swept(ev: "Evaluation[pl.DataFrame]") -> "pl.DataFrame":
        if curve:
            return ev.roc_curve(interval=True) if curve == "roc" else ev.decision_curve(cuts, interval=True)
        return ev.sweep(cuts, metrics=metric) if metric else ev.sweep(cuts)

    show(swept, files, flags, format, metric)


@app.command(group=DECIDING, sort_key=4, help_epilogue=example("top-k", "--score p --share 0.01,0.05"))
def top_k(
    *files: Files,
    flags: Flags = NO_FLAGS,
    k: Annotated[str | None, Parameter(name="--k", metavar="NUMBERS", help="How many rows, such as 100,500.")] = None,
    share: Annotated[str | None, option("NUMBERS", "Or what share of the rows, such as 0.01,0.05.")] = None,
    format: Format = "table",
) -> None:
    """Print what the highest scores catch."""
    given = {name: numbers(text, f"--{name}") for name, text in {"k": k, "share": share}.items() if text is not None}
    if len(given) != 1:
        raise InputError("Give either --k or --share, as in --k 100 or --share 0.01.")
    with calling(k="--k", share="--share"):
        show(lambda ev: ev.top_k(**given), files, flags, format)
