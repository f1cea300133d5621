"""The commands that say how good a model is."""

from typing import Annotated, Any, Literal

from cyclopts import Parameter

from fourfold.cli.commands.shared import (
    INTERVAL,
    MEASURING,
    NO_FLAGS,
    Metrics,
    Resamples,
    Seed,
    app,
    count,
    example,
    interval_options,
    option,
    show,
    with_by,
)
from fourfold.cli.flags import Files, Flags, Format, numbers
from fourfold.errors import InputError


@app.command(group=MEASURING, sort_key=1, help_epilogue=example("metrics", "--score p --slice region --metric recall"))
def metrics(
    *files: Files,
    flags: Flags = NO_FLAGS,
    metric: Metrics = (),
    interval: Annotated[Literal["analytic", "bootstrap", "textbook", "none"], INTERVAL] = "analytic",
    resamples: Resamples = None,
    seed: Seed = None,
    format: Format = "table",
) -> None:
    """Print metrics with their intervals."""
    options = interval_options(interval, resamples, seed)
    show(lambda ev: ev.metrics(metric or None, **options), files, flags, format, metric)


@app.command(group=MEASURING, sort_key=2, help_epilogue=example("compare", "--score old --score new --metric roc_auc"))
def compare(
    *files: Files,
    flags: Flags = NO_FLAGS,
    metric: Metrics = (),
    reference: Annotated[str | None, option("MODEL", "The model to subtract. Default: the first.")] = None,
    interval: Annotated[Literal["analytic", "bootstrap", "textbook"], INTERVAL] = "analytic",
    resamples: Resamples = None,
    seed: Seed = None,
    format: Format = "table",
) -> None:
    """Print each model's difference from a reference model."""
    options: dict[str, Any] = {"reference": reference, **interval_options(interval, resamples, seed)}
    show(lambda ev: ev.compare(metric or None, **options), files, flags, format, metric)


@app.command(
    group=MEASURING, sort_key=3, help_epilogue=example("calibration", "--score p --bins 5 --strategy quantile")
)
def calibration(
    *files: Files,
    flags: Flags = NO_FLAGS,
    bins: Annotated[str | None, option("BINS", "How many, or their edges, as in 0,0.1,0.5,1. Default: 10.")] = None,
    strategy: Annotated[
        Literal["uniform", "quantile", "isotonic"] | None, Parameter(help="Where bins end. Default: uniform.")
    ] = None,
    smooth: Annotated[bool, Parameter(help="In place of bins, the smooth curve with its band.")] = False,
    format: Format = "table",
) -> None:
    """Print observed rates against predicted ones."""
    if smooth and (bins or strategy):
        raise InputError("The --smooth curve has no bins. Leave out --bins and --strategy.")
    asked = 10 if bins is None else int(bins) if bins.isdecimal() else numbers(bins, "--bins")
    show(
        lambda ev: ev.calibration_curve() if smooth else ev.calibration(asked, strategy=strategy or "uniform"),
        files,
        flags,
        format,
    )


@app.command(group=MEASURING, sort_key=4, help_epilogue=example("confusion", "--classes cat,dog,bird"))
def confusion(*files: Files, flags: Flags = NO_FLAGS, format: Format = "table") -> None:
    """Print how often each class is taken for each other."""
    show(lambda ev: ev.confusion_matrix(), files, flags, format)


@app.command(group=MEASURING, sort_key=5, help_epilogue=example("pool", "--score p --over hospital --metric roc_auc"))
def pool(
    *files: Files,
    flags: Flags = NO_FLAGS,
    over: Annotated[str, option("COLUMN", "The column that names the centres.")],
    metric: Metrics = (),
    interval: Annotated[Literal["analytic", "textbook"], INTERVAL] = "analytic",
    format: Format = "table",
) -> None:
    """Sum up several centres, and say what to expect at the next."""
    show(
        lambda ev: ev.pool(metric or None, over=over, interval=interval),
        files,
        with_by(files, flags, over),
        format,
        metric,
    )


@app.command(group=MEASURING, sort_key=6, help_epilogue=example("sample-size", "--score p --metric recall --width 0.1"))
def sample_size(
    *files: Files,
    flags: Flags = NO_FLAGS,
    width: Annotated[
        float | None, option("NUMBER", "How wide an interval may be, from its lower bound to its upper.")
    ] = None,
    difference: Annotated[float | None, option("NUMBER", "Or the difference from the first model to find.")] = None,
    power: Annotated[float, option("NUMBER", "The chance of finding that difference. Default: 0.8.")] = 0.8,
    metric: Metrics = (),
    format: Format = "table",
) -> None:
    """Print how many rows like these the next study needs."""
    show(
        lambda ev: ev.sample_size(metric or None, width=width, difference=difference, power=power),
        files,
        flags,
        format,
        metric,
    )


@app.command(group=MEASURING, sort_key=7, help_epilogue=example("leaderboard", "--score a --score b --score c"))
def leaderboard(
    *files: Files,
    flags: Flags = NO_FLAGS,
    metric: Annotated[str | None, option("NAME", "Default: roc_auc, or accuracy for decisions.")] = None,
    format: Format = "table",
) -> None:
    """Rank the models, and say which may be the best."""
    show(lambda ev: ev.leaderboard(metric), files, flags, format, [metric or ""])


@app.command(group=MEASURING, sort_key=8, help_epilogue=example("gains", "--score points --scale raw"))
def gains(
    *files: Files,
    flags: Flags = NO_FLAGS,
    bins: Annotated[int, count("How many bands. Default: 10.")] = 10,
    format: Format = "table",
) -> None:
    """Print the decile table, the riskiest band first."""
    show(lambda ev: ev.gains_table(bins), files, flags, format)
