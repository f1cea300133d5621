"""The tally on a real local Spark. Needs Java: run `nox -s spark`."""

import datetime as dt
import os

import pytest
from pyspark.ml.linalg import Vectors
from pyspark.sql import SparkSession

import fourfold as ff
from tests.engines import EngineLaws
from tests.support import P, Y, auc, close

# PySpark warns about pandas 3 when pandera imports it, and leaves its sockets to the garbage collector.
pytestmark = pytest.mark.filterwarnings("ignore:PySpark does not yet fully support", "ignore::ResourceWarning")

ROWS = ", ".join(f"({y}, {p}D)" for y, p in zip(Y, P, strict=True))


@pytest.fixture(scope="module")
def scan(tmp_path_factory):
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
    }
    session = SparkSession.builder.master("local[2]").config(map=settings).getOrCreate()
    yield session.read.parquet
    session.stop()


class TestSpark(EngineLaws):
    pass


@pytest.mark.usefixtures("scan")
def test_a_probability_vector_beside_types_that_only_spark_has():
    rows = [(y, Vectors.dense(1 - p, p), Vectors.sparse(9, {1: p}), dt.timedelta(1)) for y, p in zip(Y, P, strict=True)]
    table = SparkSession.active().createDataFrame(rows, ["y", "probability", "features", "wait"])
    table = table.selectExpr("*", "INTERVAL 1 YEAR AS age", "make_interval(1, 2, 3) AS span", "NULL AS nothing")
    assert auc(ff.from_tally(ff.tally(table, label="y", score="probability"))) == close(8 / 9)


@pytest.mark.usefixtures("scan")
@pytest.mark.parametrize("zone", ["Asia/Kolkata", "+05:30", "PST"])
def test_a_timestamp_in_any_time_zone(zone):
    session = SparkSession.active().newSession()
    session.conf.set("spark.sql.session.timeZone", zone)
    table = session.sql(f"SELECT *, timestamp_seconds(86400) AS at FROM VALUES {ROWS} AS t(y, p)")
    assert auc(ff.from_tally(ff.tally(table, label="y", score="p"))) == close(8 / 9)
    grouped = ff.from_tally(ff.tally(table, label="y", score="p", by="at")).metrics(["roc_auc"])
    assert grouped.select("at", "estimate").rows() == [(dt.datetime(1970, 1, 2, tzinfo=dt.UTC), close(8 / 9))]
