"""Pool the rows of a repeated cross-validation, in which each row is scored once in every repeat."""

import polars as pl

from fourfold.inputs.spec import Spec


def as_one_row(rows: pl.DataFrame, spec: Spec) -> list[pl.Series]:
    """Each repeat of a row counts for a part of it. They share their label, so together they are a cluster."""
    part = 1 / pl.struct(spec.design.folds[:-1]).n_unique().over(*spec.own_by, "row id")
    mass = part * pl.col("mass") if "mass" in rows.columns else part
    return rows.select(
        count=part, mass=mass, cluster="cluster" if "cluster" in rows.columns else "row id"
    ).get_columns()
