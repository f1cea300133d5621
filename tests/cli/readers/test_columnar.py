"""Folders, table formats, and the types that other programs put in Parquet and Arrow."""

import datetime
import json
import sys

import deltalake
import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fourfold.cli.readers import Columns, scan_table
from tests.cli.command import refusal, rows
from tests.cli.readers.sample import AUC, SIX, P, Y, auc, saved

FLAGS = "--label y --score p"


def stored(table: pl.DataFrame, path):
    table.write_parquet(path, mkdir=True)
    return path


def sizes(path, flags="") -> dict:
    return {row["g"]: row["rows"] for row in rows("metrics", path, FLAGS, "--by g --metric recall", flags)}


@pytest.mark.parametrize("column", ["g", "G"])
@pytest.mark.parametrize("given", [".", "g=x", "g=x/0.parquet"])
def test_a_folder_never_overwrites_a_stored_column(tmp_path, column, given):
    stored(SIX.with_columns(pl.Series(column, list("aabbbb"))), tmp_path / "g=x/0.parquet")
    assert sizes(tmp_path / given) == {"a": 2, "b": 4}


def test_partitions_that_differ(tmp_path):
    stored(SIX[:1], tmp_path / "g=New%20York/0.parquet")
    stored(SIX[:2].cast({"p": pl.Float32, "y": pl.Int8}), tmp_path / "g=__HIVE_DEFAULT_PARTITION__/0.parquet")
    stored(SIX[:3].with_columns(g=pl.lit("kept")), tmp_path / "g=x/0.parquet")
    assert sizes(tmp_path) == {"New York": 1, None: 2, "kept": 3}


def test_links_are_followed_and_each_file_counts_once(tmp_path):
    folder = stored(SIX[:2], tmp_path / "run/g=a/0.parquet").parents[1]
    (folder / "g=b").symlink_to(stored(SIX[2:], tmp_path / "archive/0.parquet").parent)
    (folder / "current").symlink_to(folder / "g=a")
    (folder / "g=a/up").symlink_to(tmp_path)
    assert sizes(folder) == {"a": 2, "b": 4}
    (folder / "g=c").symlink_to(tmp_path / "unmounted")
    assert "g=c' is a link that leads nowhere" in refusal("metrics", folder, FLAGS)


def test_a_delta_table_is_read_at_its_current_version(tmp_path, monkeypatch):
    folder = tmp_path / "my table"
    wrong = SIX.with_columns(p=1 - pl.col("p"), g=pl.lit("old"))
    deltalake.write_deltalake(folder, wrong.to_arrow(), partition_by="g")
    current = pl.concat([SIX.with_columns(g=pl.lit("007")), wrong])
    deltalake.write_deltalake(folder, current.to_arrow(), mode="overwrite")
    deltalake.DeltaTable(folder).delete("g = 'old'")
    assert auc(folder, FLAGS) == AUC
    assert sizes(folder) == {"007": 6}
    for part in (tmp_path, folder / "g=old"):
        assert "my table' is a Delta table. Name that folder itself" in refusal("metrics", part, FLAGS)
    monkeypatch.setitem(sys.modules, "deltalake", None)
    assert 'pip install "fourfold[delta]"' in refusal("metrics", folder, FLAGS)


def mapped_delta(folder, mode: str, protocol: dict):
    """A table whose `p` was once named `y`, as the Delta protocol lays it out. Its partition column is `g`."""
    columns = {"y": ("long", "col-1"), "p": ("double", "y"), "Not used": ("long", "col-3"), "g": ("string", "col-4")}
    fields = [
        {
            "name": name,
            "type": kind,
            "nullable": True,
            "metadata": {"delta.columnMapping.id": number, "delta.columnMapping.physicalName": physical},
        }
        for number, (name, (kind, physical)) in enumerate(columns.items(), 1)
    ]
    table = pa.table({"col-1": Y, "y": P, "col-3": Y})
    schema = pa.schema(each.with_metadata({"PARQUET:field_id": str(n)}) for n, each in enumerate(table.schema, 1))
    pq.write_table(table.cast(schema), part := folder / "part.parquet")
    description = {
        "id": "table",
        "format": {"provider": "parquet", "options": {}},
        "schemaString": json.dumps({"type": "struct", "fields": fields}),
        "partitionColumns": ["g"],
        "configuration": {"delta.columnMapping.mode": mode, "delta.columnMapping.maxColumnId": "4"},
    }
    added = {"path": part.name, "size": part.stat().st_size, "modificationTime": 0, "dataChange": True}
    actions = [
        {"protocol": protocol},
        {"metaData": description},
        {"add": added | {"partitionValues": {"col-4": "007"}}},
    ]
    saved(folder, "\n".join(map(json.dumps, actions)), f"_delta_log/{0:020}.json")
    return folder


def with_features(*names: str) -> dict:
    return {"minReaderVersion": 3, "minWriterVersion": 7, "readerFeatures": names, "writerFeatures": names}


@pytest.mark.parametrize("mode", ["name", "id"])
@pytest.mark.parametrize("protocol", [{"minReaderVersion": 2, "minWriterVersion": 5}, with_features("columnMapping")])
def test_a_delta_table_with_column_mapping(tmp_path, mode, protocol):
    folder = mapped_delta(tmp_path, mode, protocol)
    assert auc(folder, FLAGS) == AUC
    assert sizes(folder) == {"007": 6}
    assert "Did you mean 'Not used'?" in refusal("metrics", folder, FLAGS, "--by 'Not use'")


def test_a_delta_table_with_an_unknown_feature_is_refused_by_name(tmp_path):
    folder = mapped_delta(tmp_path, "name", with_features("columnMapping", "notYetInvented"))
    assert "Cannot read the Delta table" in refusal("metrics", folder, FLAGS)


@pytest.mark.parametrize(("marker", "kind"), [("metadata/v1.metadata.json", "Iceberg"), (".hoodie/x", "Hudi")])
@pytest.mark.parametrize("given", [".", "table", "table/data"])
def test_other_table_formats_are_refused(tmp_path, marker, kind, given):
    stored(SIX, tmp_path / "table/data/0.parquet")
    saved(tmp_path / "table", "{}", marker)
    assert f"is an Apache {kind} table" in refusal("metrics", tmp_path / given, FLAGS)


@pytest.mark.parametrize(
    ("frequency", "groups"), [("M", {"2024-01": 2, "2024-02": 3, None: 1}), ("Q", {"2024Q1": 5, None: 1})]
)
def test_pandas_periods(tmp_path, frequency, groups):
    periods = pd.PeriodIndex([*["2024-01"] * 2, *["2024-02"] * 3, None], freq=frequency)
    pd.DataFrame({"y": Y, "p": P, "g": periods}).to_parquet(path := tmp_path / "rows.parquet")
    assert sizes(path) == groups
    segments = {row["segment"] for row in rows("metrics", path, FLAGS, "--slice g --metric recall")}
    assert segments > set(groups) - {None}


FOREIGN = {
    "offset": pa.array([datetime.datetime(2024, 1, 1, 20)] * 6, pa.timestamp("us", "+05:30")),
    "list view": pa.array([[1]] * 6, pa.list_view(pa.int32())),
    "interval": pa.array([(1, 1, 1)] * 6, pa.month_day_nano_interval()),
    "union": pa.UnionArray.from_sparse(pa.array([0] * 6, pa.int8()), [pa.array(Y)]),
}


def written(table: pa.Table, kind: str, path):
    writer = {"parquet": pq.ParquetWriter, "file": pa.ipc.new_file, "stream": pa.ipc.new_stream}[kind]
    with writer(path, table.schema) as file:
        file.write(table)
    return path


@pytest.mark.parametrize(
    ("column", "kind"),
    [
        ("offset", "parquet"),
        ("list view", "parquet"),
        *((name, kind) for name in FOREIGN for kind in ("file", "stream")),
    ],
)
def test_an_unused_column_that_polars_cannot_hold(tmp_path, capfd, column, kind):
    path = written(pa.table({"x": FOREIGN[column], "y": Y, "p": P}), kind, tmp_path / "rows")
    assert auc(path, FLAGS) == AUC
    assert capfd.readouterr().err == ""


def test_duckdb_types_in_a_folder(tmp_path, monkeypatch):
    stored(SIX[:3], tmp_path / "0.parquet")
    rest = duckdb.from_arrow(SIX[3:].to_arrow()).select("*, INTERVAL 3 DAY AS x, '2024-01-01'::TIMESTAMP_S AS z")
    rest.write_parquet(str(tmp_path / "1.parquet"))
    assert auc(tmp_path, FLAGS) == AUC
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    assert 'pip install "fourfold[pandas]"' in refusal("metrics", tmp_path, FLAGS)


def test_such_a_column_in_use(tmp_path):
    path = written(pa.table({"g": FOREIGN["offset"], "x": FOREIGN["interval"], "y": Y, "p": P}), "file", tmp_path / "a")
    assert sizes(path) == {"2024-01-02 01:30:00": 6}
    assert "'x' holds month_day_nano_interval" in refusal("metrics", path, FLAGS, "--by x")
    assert "Did you mean 'x'?" in refusal("metrics", path, FLAGS, "--by xx")


LEVELS, RATINGS = ["low", "mid", "high"], ["high", "low", "mid", "mid", "high", "low"]


@pytest.fixture(params=["polars", "pandas parquet", "pandas feather"])
def rated(request, tmp_path):
    path = tmp_path / "rated"
    if request.param == "polars":
        return stored(pl.DataFrame({"y": Y, "p": pl.Series(RATINGS, dtype=pl.Enum(LEVELS))}), path)
    frame = pd.DataFrame({"y": Y, "p": pd.Categorical(RATINGS, LEVELS, ordered=True)})
    frame.to_parquet(path) if request.param == "pandas parquet" else frame.to_feather(path)
    return path


def test_ratings_keep_their_order(rated):
    scores = scan_table([str(rated)], Columns(label="y", scores=("p",))).collect()["p"]
    assert (scores.dtype, scores.to_list()) == (pl.Enum(LEVELS), RATINGS)
    (row,) = rows("metrics", rated, "--label y --score q --define \"q = p >= 'mid'\" --metric fpr")
    assert row["estimate"] == pytest.approx(1 / 3)


def test_ratings_are_ranked(rated):
    # One of the nine pairs is a tie, and the rest are in order.
    assert auc(rated, FLAGS) == pytest.approx(17 / 18)
