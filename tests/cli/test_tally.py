import polars as pl
import pytest

from tests.cli.command import INCOME, refusal, rows, run

FLAGS = "--label income_over_50k --score p_hgb --slice sex --slice education"


@pytest.fixture(scope="module")
def days(tmp_path_factory):
    """A folder with a tally for each half of the income rows."""
    halves, tallies = tmp_path_factory.mktemp("rows"), tmp_path_factory.mktemp("tallies")
    for day, half in enumerate(pl.read_csv(INCOME[0]).iter_slices(9_000)):
        half.write_csv(halves / "day.csv")
        assert run("tally", halves / "day.csv", FLAGS, "-o", tallies / f"{day}.parquet").code == 0
    return tallies


@pytest.mark.parametrize("command", ["metrics --metric roc_auc", "threshold --maximize f1", "weak-slices"])
def test_merged_tallies_give_what_the_rows_give(days, command):
    expected = rows(command, INCOME[0], FLAGS)
    assert rows(command, days) == [pytest.approx(row) for row in expected]


def test_a_report_from_pooled_scores_says_so(tmp_path):
    assert run("tally", INCOME[0], FLAGS, "--digits 2 -o", tmp_path / "t.parquet").code == 0
    assert run("report", tmp_path / "t.parquet", "-o", tmp_path / "r.html").code == 0
    assert "pproximate" in (tmp_path / "r.html").read_text("utf-8").partition("</h1>")[2][:3000]


def test_refusals(days, tmp_path):
    pl.DataFrame({"y": [1], "p": [0.5]}).write_parquet(other := tmp_path / "predictions.parquet")
    assert "leave out --threshold" in refusal("metrics", days, "--threshold 0.3")
    assert "needs the rows" in refusal("compare", days)
    assert "not a tally" in refusal("metrics", days, other)
    assert "--label and --score" in refusal("metrics", other)
    assert "only a tally is replaced" in refusal("tally", INCOME[0], FLAGS, "-o", other)
    assert "tallies already" in refusal("tally", days, FLAGS, "-o", tmp_path / "again.parquet")


@pytest.mark.parametrize("kept", [-30, 2])
def test_a_tally_that_is_cut_short(days, tmp_path, kept):
    (cut := tmp_path / "cut.parquet").write_bytes((days / "0.parquet").read_bytes()[:kept])
    for given in (cut, tmp_path):
        assert "cut.parquet', which may be cut short or damaged" in refusal("metrics", given)
