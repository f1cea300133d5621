"""The commands that follow a model from period to period."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

from fourfold.cli.commands.shared import NO_FLAGS, WATCHING, Fdr, Metrics, app, count, example, option, show, with_by
from fourfold.cli.flags import Files, Flags, Format
from fourfold.cli.terminal import tell

if TYPE_CHECKING:
    import polars as pl

Reference = Annotated[
    str | None, option("SQL", 'The --by groups to set the others against, as in "week <= 4". Default: the first.')
]


@app.command(group=WATCHING, sort_key=1, help_epilogue=example("changes", "--score p --bands day=1w --by day"))
def changes(
    *files: Files,
    flags: Flags = NO_FLAGS,
    metric: Metrics = (),
    over: Annotated[str | None, option("COLUMN", "The --by column that is time. Default: the only one.")] = None,
    fdr: Fdr = 0.05,
    format: Format = "table",
) -> None:
    """Print when each metric shifted for good."""
    flags = with_by(files, flags, over)
    found = show(
        lambda ev: ev.changes(metric or None, over=over, fdr=fdr), files, flags, format, metric, keys=["since"]
    )
    if found.is_empty() and format in ("table", "markdown"):
        tell("Note:", "No metric shifts by more than the periods vary anyway.")


@app.command(group=WATCHING, sort_key=2, help_epilogue=example("drift", "--score p --by week --column amount"))
def drift(
    *files: Files,
    flags: Flags = NO_FLAGS,
    column: Annotated[tuple[str, ...], option("COLUMN", "A column to follow beside the score. Repeatable.")] = (),
    reference: Reference = None,
    bins: Annotated[int, count("How many bins a number gets. Default: 10.")] = 10,
    format: Format = "table",
) -> None:
    """Print how far the score and other columns have moved. Needs no label."""
    from fourfold.cli.loading import group

    if not flags.classes and flags.prevalence is None:
        flags = replace(flags, label="", positive=None, missing="raise" if flags.missing == "raise" else "drop")
        flags = replace(flags, proxy=None, abstain=flags.abstain and "exclude")
    chosen, columns = _condition(reference), [group(name, flags) for name in column]
    show(lambda ev: ev.drift(columns, reference=chosen, bins=bins), files, flags, format, features=column)


@app.command(
    group=WATCHING, sort_key=3, help_epilogue=example("explain", "--score p --by week --slice region --metric recall")
)
def explain(
    *files: Files,
    flags: Flags = NO_FLAGS,
    metric: Annotated[str, option("NAME", "A rate or a loss, such as recall or log_loss.")],
    reference: Reference = None,
    format: Format = "table",
) -> None:
    """Split a change into each segment's part: its share, and its own value."""
    chosen = _condition(reference)
    show(lambda ev: ev.explain(metric, reference=chosen), files, flags, format, [metric])


def _condition(text: str | None) -> "pl.Expr | None":
    from fourfold.cli.readers import condition

    return None if text is None else condition(text, "--reference")
