"""Past a limit the command refuses, and the manual states each limit."""

import gzip

import pytest

from fourfold.cli.readers.source import LINE_BYTES
from fourfold.inputs import limits
from tests.cli.command import ROOT, refusal


def distinct_values(rows: int, columns: int = 1) -> bytes:
    header = ",".join(["y", "p", *(f"c{index}" for index in range(columns))])
    return "\n".join([header, *(f"{n % 2},{n / rows}" + f",v{n}" * columns for n in range(rows))]).encode()


@pytest.mark.parametrize(
    ("command", "shape", "cause"),
    [
        ("metrics --bands p=1000000000", (4,), "Too many bins"),
        ("sweep --thresholds " + ",".join(map(str, range(100_001))), (4,), "Too many thresholds"),
        ("metrics --interval bootstrap --resamples 1000000000", (4,), "Too many resamples"),
        ("metrics --model c0", (1_001,), "Check that --model is the column"),
        ("metrics --slice c0", (100_001,), "Band a continuous column with --bands, or group with --by."),
        (
            "sweep --by c0 --scale raw --thresholds " + ",".join(map(str, range(10_000))),
            (5_001,),
            "Too many rows in the result",
        ),
        ("weak-slices --depth 6 " + " ".join(f"--slice c{n}" for n in range(15)), (4, 15), "Too many combinations"),
        ("metrics --interval bootstrap --resamples 100000", (1_000_001, 0), "Too many bootstrap draws"),
        (
            "weak-slices --min-rows 1 " + " ".join(f"--slice c{n}" for n in range(10)),
            (20_000, 10),
            "Too many slices to search",
        ),
    ],
    ids=[
        "bins",
        "thresholds",
        "resamples",
        "models",
        "segments",
        "result rows",
        "combinations",
        "draws",
        "slices",
    ],
)
def test_refused_past_the_limit(command, shape, cause):
    assert cause in refusal(command, "- --label y --score p", stdin=distinct_values(*shape))


def test_a_tally_is_refused_past_the_limit_on_digits(tmp_path):
    flags = "tally - --label y --score p --digits 7 -o"
    assert "Too many digits" in refusal(flags, tmp_path / "tally.parquet", stdin=distinct_values(4))


@pytest.mark.parametrize("name", [name for name, value in vars(limits).items() if isinstance(value, limits.Limit)])
def test_the_manual_states_the_limit(name):
    limit = getattr(limits, name)
    assert f"| {limit.what} | {limit.most:,} |" in (ROOT / "docs/reference/command-line.md").read_text("utf-8")


def test_a_line_of_two_gigabytes_in_a_small_gzip():
    content = gzip.compress(b"y,p\n1,0.9\n0,") + gzip.compress(b"0" * 10_000_000) * 200
    assert "a line of more than 100,000,000 bytes" in refusal("metrics - --label y --score p", stdin=content)
    assert f"| {LINE_BYTES.what} | {LINE_BYTES.most:,} |" in (ROOT / "docs/reference/command-line.md").read_text(
        "utf-8"
    )
