"""Jobs whose cost could grow with classes, segments, slices, models or windows, each at its size and at a tenth."""

import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

import fourfold as ff
from tests.benchmarks.data import predictions
from tests.benchmarks.timing import StoppedError, timed


def evaluate(table, **roles):
    return ff.evaluate(table, **{"label": "y", "score": "s"} | roles)


def with_keys(table, **sizes):
    rng = np.random.default_rng(1)
    return table.with_columns(**{name: rng.integers(0, size, table.height) for name, size in sizes.items()})


def predicted_classes(classes, slices=()):
    table = with_keys(predictions(50_000), y=classes, wrong=classes, luck=10, g=4)
    table = table.with_columns(guess=pl.when(pl.col("luck") < 7).then("y").otherwise("wrong"))
    return lambda: evaluate(table, score=ff.classes("guess"), slices=slices).metrics().height


def gaps(segments, cluster=None):
    table = predictions(100_000, groups=segments).with_columns(patient=pl.int_range(pl.len()) // 5)
    return lambda: evaluate(table, slices="g", cluster=cluster).gaps().height


def estimated(slices):
    names = [f"c{index}" for index in range(slices)]
    table = with_keys(predictions(20_000), luck=4, **dict.fromkeys(names, 3)).with_columns(pl.when(luck=0).then("y"))
    return lambda: evaluate(table, slices=names, missing="estimate").metrics("recall").height


def over_days(shops, ask):
    table = with_keys(predictions(100_000), day=1_000, shop=shops)

    def job():
        try:
            getattr(evaluate(table, by="day", slices="shop"), ask)(*["recall"] * (ask == "explain"))
        except ff.InputError:
            return "refused"
        return "done"

    return job


def many_models(models, ask):
    table, rng = predictions(10_000), np.random.default_rng(2)
    scores = {f"m{index}": table["s"] * rng.uniform(0.7, 1, table.height) for index in range(models)}
    table = table.with_columns(**scores)
    return lambda: getattr(evaluate(table, score=list(scores)), ask[0])(*ask[1:]).height


def changes(segments):
    table = with_keys(predictions(300_000), week=12, g=segments)
    return lambda: evaluate(table, by="week", slices="g").changes().height


def rolling(rows):
    """A window is a quarter of the rows."""
    windows = predictions(rows).with_row_index("time").lazy().rolling("time", period=f"{rows // 4}i")
    return lambda: windows.agg(ff.roc_auc("y", "s")).collect().height


def swept(rows, folder, is_collected):
    scan = pl.scan_parquet(Path(folder, "distinct.parquet")).head(rows)
    return lambda: evaluate(scan.collect() if is_collected else scan).sweep().lazy().collect().height


def scanned(rows, folder):
    scan = pl.scan_parquet([Path(folder, f"rare {part}.parquet") for part in range(rows // 20_000_000)])
    return lambda: evaluate(scan).metrics().collect().height


def write(folder):
    predictions(40_000_000).write_parquet(Path(folder, "distinct.parquet"))
    rare = predictions(20_000_000, prevalence=0.01)
    for part in range(10):
        # No score occurs in two files.
        rare.with_columns(pl.col("s") * (1 - part * 1e-3)).write_parquet(Path(folder, f"rare {part}.parquet"))


def jobs(folder):
    return {
        "`metrics` of 50,000 predictions among {:,} classes": (predicted_classes, 1_000),
        "The same among {:,} classes, with a slice": (predicted_classes, 1_000, "g"),
        "`gaps` of 100,000 rows in {:,} segments": (gaps, 1_000),
        "The same in {:,} segments, with clusters": (gaps, 1_000, "patient"),
        "Estimated recall of 20,000 rows in {:,} slices": (estimated, 60),
        "`explain` of 100,000 rows over 1,000 days and {:,} shops": (over_days, 20_000, "explain"),
        "The report of those, with {:,} shops": (over_days, 20_000, "report"),
        "`compare` of {:,} models on 10,000 rows": (many_models, 200, ["compare"]),
        "`metrics` of AUC for {:,} such models": (many_models, 50, ["metrics", "roc_auc"]),
        "`leaderboard` of {:,} such models": (many_models, 50, ["leaderboard", "roc_auc"]),
        "`changes` of 300,000 rows over 12 weeks in {:,} segments": (changes, 1_000),
        "AUC in `rolling`, {:,} rows": (rolling, 16_000),
        "A lazy `sweep` of {:,} distinct scores": (swept, 40_000_000, folder, False),
        "The same, {:,} collected first": (swept, 40_000_000, folder, True),
        "`metrics` of a scan of {:,} rows, 1% positive": (scanned, 200_000_000, folder),
    }


def _prepared(prepare, *arguments):
    warnings.simplefilter("ignore")
    # So that imports are not timed.
    evaluate(predictions(1_000)).metrics()
    return prepare(*arguments)


def _cell(prepare, size, arguments):
    try:
        timing = timed(_prepared, prepare, size, *arguments, runs=1, patience=120)
    except StoppedError as reason:
        return str(reason)
    return f"{timing.seconds:.2f} s, {timing.added_mb:,.0f} MB" + ", refused" * (timing.answer == "refused")


def shapes():
    print("| Job | At a tenth | At that size |\n|---|---|---|")
    with TemporaryDirectory() as folder:
        write(folder)
        for name, (prepare, size, *arguments) in jobs(folder).items():
            cells = (_cell(prepare, each, arguments) for each in (size // 10, size))
            print(f"| {name.format(size)} | {' | '.join(cells)} |", flush=True)
