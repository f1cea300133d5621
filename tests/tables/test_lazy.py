"""A lazy table is a Polars plan: it reduces the rows natively, and gives what the eager table gives."""

import polars as pl
import pytest
from polars.io.plugins import register_io_source
from polars.testing import assert_frame_equal

import fourfold as ff
from fourfold.tables import plan, scans
from tests.cases import REFUSED
from tests.tables.predictions import ROWS, evaluation

VARIED = ROWS.with_row_index("id").with_columns(
    pl.col("t").cast(pl.Float32),
    rule=pl.col("s") > 0.6,
    gappy=pl.when(pl.col("id") % 9 > 0).then("s"),
    cut=pl.col("t").reverse(),
    logit=pl.col("s") * 8 - 4,
)
LONG = VARIED.unpivot(["gappy", "s"], index=["id", "y", "fold", "amount", "cut"], variable_name="name")
CHOSEN = pl.DataFrame({"model": ["s", "s", "t", "t"], "fold": [0, 1, 0, 1], "threshold": [0.3, 0.41, 0.7, 0.2]})
DESIGNS = {
    "mixed types": (VARIED, {"score": ["s", "t", "rule"], "by": "fold", "slices": "g", "threshold": 0.7}),
    "weights": (VARIED, {"weight": "w", "frequency": "n", "cluster": "patient", "inclusive": False}),
    "logits": (VARIED, {"score": "logit", "scale": "logit", "by": "g"}),
    "a column of thresholds": (VARIED, {"score": ["s", "rule"], "threshold": "cut"}),
    "dropped rows": (VARIED, {"score": ["gappy", "t"], "missing": "drop", "threshold": {"gappy": 0.3, "t": 0.7}}),
    "chosen thresholds": (VARIED, {"score": ["s", "t"], "by": "fold", "threshold": CHOSEN}),
    "lazily chosen ones": (VARIED, {"score": ["s", "t"], "by": "fold", "threshold": CHOSEN.lazy()}),
    "long data": (
        LONG,
        {"score": "value", "model": "name", "row_id": "id", "missing": "drop", "threshold": {"s": 0.3, "gappy": 0.45}},
    ),
}
SUMMED = ["f1", "mcc", "log_loss", "net_benefit", "cost(fp=2, fn=amount)", "fpr(threshold=cut)", "npv(threshold=0.2)"]
BOUNDED = {
    "metrics": lambda ev: ev.metrics(SUMMED),
    "confusion": lambda ev: ev.confusion(),
    "given thresholds": lambda ev: ev.sweep([0.3, 0.7, float("inf")], metrics=["f1", "cost(fp=1, fn=amount)"]),
    "calibration": lambda ev: ev.calibration([0, 0.3, 0.7, 1]),
}
TABLES = BOUNDED | {"every threshold": lambda ev: ev.sweep()}


@pytest.fixture
def seen(monkeypatch):
    """The heights of the tables that Python is handed. Rows that were not reduced would go elsewhere."""
    heights, as_rows = [], plan._as_rows
    monkeypatch.setattr(plan, "_as_rows", lambda screen, cells: heights.append(cells.height) or as_rows(screen, cells))
    return heights


@pytest.mark.parametrize("design", DESIGNS)
def test_lazy_equals_eager(design, seen, monkeypatch):
    # However few the rows and however many their scores, they are reduced.
    monkeypatch.setattr(scans, "_MANY_ROWS", 10)
    monkeypatch.setattr(scans, "_FEW_SCORES", 1)
    rows, settings = DESIGNS[design]
    for table in TABLES.values():
        lazy = table(evaluation(rows.lazy(), **settings))
        assert_frame_equal(lazy.collect(), table(evaluation(rows, **settings)), rel_tol=1e-7)
    assert len(seen) == len(TABLES)


@pytest.mark.parametrize("name", BOUNDED)
def test_python_sees_a_table_that_does_not_grow_with_the_rows(name, seen):
    many = pl.concat([VARIED] * 50).with_columns(s=pl.col("s") * (1 - pl.int_range(pl.len()) * 1e-9))
    assert many["s"].n_unique() > 10_000
    BOUNDED[name](evaluation(many.lazy(), by="fold")).collect()
    assert 0 < seen[0] <= 24


def counting(rows):
    """A scan, and the number of rows that each reading of it gave."""
    given = []

    def scan(columns, predicate, *_):
        kept = rows if predicate is None else rows.filter(predicate)
        given.append(kept.height)
        yield kept.select(columns or pl.all())

    return register_io_source(scan, schema=rows.schema), given


@pytest.mark.parametrize("table", [*TABLES.values(), lambda ev: ev.metrics("roc_auc")], ids=[*TABLES, "ranking"])
def test_a_filter_on_a_group_reaches_the_scan(table):
    scan, given = counting(VARIED)
    settings = {"score": ["s", "t"], "by": ["fold", ff.bands("amount", [10]).alias("size")], "slices": "g"}
    wanted = pl.col("fold") == 1, pl.col("model") == "t"
    result = table(evaluation(scan, **settings)).filter(wanted).collect()
    assert given == [VARIED.filter(fold=1).height]
    assert_frame_equal(result, table(evaluation(VARIED, **settings)).filter(wanted), rel_tol=1e-7)


@pytest.mark.parametrize("engine", ["in-memory", "streaming"])
@pytest.mark.parametrize("table", [*TABLES.values(), lambda ev: ev.metrics("roc_auc")], ids=[*TABLES, "ranking"])
def test_the_first_or_last_rows_of_a_table_are_computed_from_all_rows(table, engine):
    eager, lazy = (table(evaluation(rows, by="fold")) for rows in (VARIED, VARIED.lazy()))
    for part in (lambda t: t.head(1), lambda t: t.tail(1), lambda t: t.slice(1, 2), lambda t: t.drop("model").head(1)):
        assert_frame_equal(part(lazy).collect(engine=engine), part(eager), rel_tol=1e-7)


def test_awkward_labels_and_key_names():
    rows = pl.DataFrame({"y": pl.Series([0.1, 0.2], dtype=pl.Float32), "s": [0.9, 0.7], "^g$": [1, 1], "": [2, 2]})
    settings = {"label": "y", "score": "s", "positive": 0.1, "by": ["^g$", ""]}
    for ev in (ff.evaluate(rows.lazy(), **settings), ff.from_tally(ff.tally(rows, **settings))):
        assert ev.confusion().lazy().collect().rows() == [("s", 1, 2, 0.5, 1, 1, 0, 0)]


def test_a_filter_changes_no_result_that_depends_on_other_groups():
    for by, table in (
        ("fold", lambda ev: ev.metrics("ks", interval="bootstrap")),
        (ff.bands("fold", 2), TABLES["confusion"]),
    ):
        eager = table(evaluation(by=by))
        last = pl.col("fold") == eager["fold"][-1]
        assert_frame_equal(table(evaluation(ROWS.lazy(), by=by)).filter(last).collect(), eager.filter(last))


def test_a_filter_that_leaves_no_group_is_no_error_but_an_empty_source_is():
    assert evaluation(ROWS.lazy(), by="fold").confusion().filter(fold=7).collect().is_empty()
    with pytest.raises(ff.InputError, match="no rows"):
        evaluation(ROWS.lazy().filter(fold=7), by="fold").confusion().collect()


@pytest.mark.parametrize("added", [ff.outcome("y", "s"), ff.bands("amount", [5, 10])], ids=["outcome", "bands"])
def test_row_by_row_expressions_let_a_filter_pass(added):
    scan, given = counting(ROWS)
    result = scan.with_columns(added=added).filter(fold=1).collect()
    assert given == [result.height]
    assert_frame_equal(result, ROWS.with_columns(added=added).filter(fold=1))


@pytest.mark.parametrize("case", REFUSED)
def test_the_same_pass_refuses_bad_rows(case):
    columns, settings, message = REFUSED[case]
    with pytest.raises(ff.InputError, match=message):
        evaluation(pl.LazyFrame(columns), **settings).metrics("prevalence").select("metric").collect()


def test_a_refusal_names_the_model_at_fault_and_counts_its_rows():
    rows = pl.LazyFrame({"y": [1, 0, 1], "s": [0.5] * 3, "t": [2.0, 3.0, 0.5], "w": [1, None, 1]})
    with pytest.raises(ff.InputError, match=r"Score 't' .* holds 3 \(2 rows"):
        evaluation(rows, score=["s", "t"]).confusion().collect()
    with pytest.raises(ff.InputError, match=r"Weight 'w' is missing .* in 1 row\."):
        evaluation(rows, score={"a": "s", "b": "s"}, weight="w").confusion().collect()


def test_a_tally_reads_its_source_once_for_all_models():
    scan, given = counting(ROWS)
    tally = ff.tally(scan, label="y", score=["s", "t"], digits=2)
    assert given == [ROWS.height]
    assert tally.group_by("model").agg(pl.sum("rows")).sort("model").rows() == [("s", 240), ("t", 240)]


@pytest.mark.parametrize(
    "wanted",
    [ff.outcome("y", "s") == "TP", ff.entropy("s") > 0.5, ff.cross_entropy("y", "s") > 0.5],
    ids=["outcome", "entropy", "cross_entropy"],
)
def test_a_bad_row_that_an_earlier_filter_removed_is_not_checked(wanted):
    rows = pl.LazyFrame({"y": [1, 1, 1], "s": [0.5, 3.0, 0.5], "is_sound": [True, False, True]})
    assert rows.filter("is_sound").filter(wanted).collect()["s"].to_list() == [0.5, 0.5]
