"""The tally on a real local Spark. Needs Java: run `nox -s spark`."""

import os

import pytest
from pyspark.sql import SparkSession

from tests.engines import EngineLaws

# PySpark warns about pandas 3 when pandera imports it, and leaves its sockets to the garbage collector.
pytestmark = pytest.mark.filterwarnings("ignore:PySpark does not yet fully support", "ignore::ResourceWarning")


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
