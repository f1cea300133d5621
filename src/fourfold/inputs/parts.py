"""Split each model's rows into the groups of one slice, and put the keys back on the results."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from fourfold.errors import InputError
from fourfold.inputs.roles import CROSS
from fourfold.inputs.sample import Sample

OVERALL = "overall"


@dataclass(frozen=True, eq=False)
class Part:
    """One model and one slice. Row `g` of `keys` holds the `by` values and the segment of the sample's group `g`."""

    model: str
    slice: str
    keys: pl.DataFrame
    sample: Sample

    @property
    def by(self) -> list[str]:
        return [column for column in self.keys.columns if column != "segment"]


def number_groups(rows: pl.DataFrame, columns: Sequence[str]) -> tuple[pl.Expr | pl.Series, pl.DataFrame]:
    """Number the combinations of `columns` in sorted order. Return each row's number and the combinations."""
    if not columns:
        return pl.lit(0, pl.UInt32), pl.DataFrame(height=1)
    values = rows.lazy().select(columns)
    keys = values.unique().collect().sort(columns, nulls_last=True)
    numbered = keys.with_row_index("number").lazy()
    joined = values.join(numbered, on=columns, how="left", nulls_equal=True, maintain_order="left")
    return joined.select("number").collect().to_series(), keys


def segment_names(keys: pl.DataFrame, columns: Sequence[str]) -> pl.Expr:
    if not columns:
        return pl.lit("all")
    texts = [as_text(column, keys.schema[column]).fill_null("(missing)") for column in columns]
    return pl.concat_str(texts, separator=CROSS)


def as_text(column: str, dtype: pl.DataType) -> pl.Expr:
    if dtype == pl.Duration:
        return pl.col(column).dt.to_string("polars")
    text = pl.col(column).cast(pl.String)
    return text.str.replace(r"\.0+$", "") if dtype == pl.Datetime else text


def assemble(results: Iterable[tuple[Part, pl.DataFrame]], schema: pl.Schema, by: Mapping[str, str]) -> pl.DataFrame:
    """Stack the results, each with a `group` column, in the order model, `by`, slice, segment."""
    names = {name: internal for internal, name in by.items()}
    tables: dict[str, list[pl.DataFrame]] = {}
    for part, result in results:
        keys = {"model": pl.lit(part.model), "slice": pl.lit(part.slice)} | {
            column: pl.lit(values).gather(pl.col("group")) if len(values) > 1 else pl.lit(values).first()
            for column, values in part.keys.to_dict().items()
        }
        sources = {name: names.get(name, name) for name in schema}
        columns = [
            (pl.col(source) if source in result.columns else keys[source]).cast(schema[name]).alias(source)
            for name, source in sources.items()
        ]
        tables.setdefault(part.model, []).append(result.with_columns(columns).select(sources.values()))
    if not tables:
        return pl.DataFrame(schema=schema)
    stacked = [
        pl.concat(parts).sort(list(by), nulls_last=True, maintain_order=True)
        if by and len(parts) > 1
        else pl.concat(parts)
        for parts in tables.values()
    ]
    return pl.concat(stacked).rename(by)


def chosen_thresholds(chosen: pl.DataFrame, part: Part, by: Mapping[str, str]) -> pl.Series:
    """Look up each group's threshold in a frame from `choose_threshold`."""
    wanted = part.keys.rename(by).with_columns(model=pl.lit(part.model), slice=pl.lit(part.slice))
    shared = [column for column in wanted.columns if column in chosen.columns]
    if "slice" not in chosen.columns and "segment" not in by.values():
        shared = [column for column in shared if column != "segment"]
    usable = pl.col("feasible") if "feasible" in chosen.columns else pl.lit(True)
    offered = chosen.select(
        *(pl.col(column).cast(wanted.schema[column], strict=False) for column in shared),
        pl.when(usable).then(pl.col("threshold").cast(pl.Float64).fill_nan(None)).alias("chosen threshold"),
        pl.lit(True).alias("is listed"),
    )
    found = wanted.select(shared).join(offered, on=shared, how="left", nulls_equal=True, maintain_order="left")
    if found.height > wanted.height:
        raise InputError(
            "The frame given as `threshold` has several rows for one key. Evaluate with the same `by` columns, "
            "or filter it to one row for each."
        )
    lacking = found.filter(pl.col("chosen threshold").is_null())
    if lacking.height:
        key = ", ".join(f"{name}={value!r}" for name, value in lacking.select(shared).row(0, named=True).items())
        cause = "no feasible threshold" if lacking["is listed"][0] else "no row"
        raise InputError(f"The frame given as `threshold` has {cause} for {key}. Relax the rules, or leave it out.")
    return part.sample.scoring.rounded(found["chosen threshold"])
