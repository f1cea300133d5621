"""The columns of each table after its keys, with their types and whether they may be null."""

from typing import Any

import pandera.polars as pa


def _nullable() -> Any:
    return pa.Field(nullable=True)


class Estimates(pa.DataFrameModel):
    metric: str
    estimate: float = _nullable()
    lower: float = _nullable()
    upper: float = _nullable()
    std_error: float = _nullable()
    no_skill: float = _nullable()
    rows: int
    positives: int
    note: str = _nullable()


class Confusion(pa.DataFrameModel):
    threshold: float = _nullable()
    tp: int
    fp: int
    fn: int
    tn: int


class Calibration(pa.DataFrameModel):
    bin_lower: float
    bin_upper: float
    rows: int
    predicted: float
    observed: float
    lower: float = _nullable()
    upper: float = _nullable()


class Decomposition(pa.DataFrameModel):
    metric: str
    estimate: float
    miscalibration: float
    discrimination: float
    uncertainty: float
    note: str = _nullable()


class TopK(pa.DataFrameModel):
    k: float
    threshold: float
    tp: float
    precision: float
    recall: float = _nullable()
    lift: float = _nullable()


class Comparison(pa.DataFrameModel):
    reference: str
    metric: str
    difference: float = _nullable()
    lower: float = _nullable()
    upper: float = _nullable()
    std_error: float = _nullable()
    p_value: float = _nullable()
    note: str = _nullable()


class Gaps(pa.DataFrameModel):
    metric: str
    estimate: float = _nullable()
    reference: str
    reference_estimate: float = _nullable()
    difference: float = _nullable()
    lower: float = _nullable()
    upper: float = _nullable()
    ratio: float = _nullable()
    p_value: float = _nullable()
    p_adjusted: float = _nullable()
    note: str = _nullable()


class Fairness(pa.DataFrameModel):
    criterion: str
    difference: float = _nullable()
    lower: float = _nullable()
    upper: float = _nullable()
    ratio: float = _nullable()
    lowest: str = _nullable()
    highest: str = _nullable()
    note: str = _nullable()


class WeakSlices(pa.DataFrameModel):
    slice: str
    segment: str
    rows: int
    finding: str
    metric: str
    estimate: float = _nullable()
    reference_estimate: float = _nullable()
    p_adjusted: float


class CalibrationCurve(pa.DataFrameModel):
    predicted: float
    observed: float = _nullable()
    lower: float = _nullable()
    upper: float = _nullable()


class RocBand(pa.DataFrameModel):
    threshold: float
    fpr: float = _nullable()
    tpr: float = _nullable()
    lower: float = _nullable()
    upper: float = _nullable()


class DecisionBand(pa.DataFrameModel):
    threshold: float
    net_benefit: float
    flag_all: float
    lower: float = _nullable()
    upper: float = _nullable()


class SampleSize(pa.DataFrameModel):
    metric: str
    rows: int = _nullable()
    positives: int = _nullable()
    note: str = _nullable()


class Pooled(pa.DataFrameModel):
    metric: str
    estimate: float = _nullable()
    lower: float = _nullable()
    upper: float = _nullable()
    prediction_lower: float = _nullable()
    prediction_upper: float = _nullable()
    tau: float = _nullable()
    i_squared: float = _nullable()
    groups: int
    note: str = _nullable()


class Matrix(pa.DataFrameModel):
    actual: str
    predicted: str
    count: int


class Verdicts(pa.DataFrameModel):
    rule: str
    estimate: float = _nullable()
    lower: float = _nullable()
    upper: float = _nullable()
    verdict: str
    note: str = _nullable()
