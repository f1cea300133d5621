"""In every cell of the grid, an interval holds its level on each side or says that it cannot be trusted.

Among thousands of cells, chance alone takes some over a limit. Those are measured again on more and fresh samples, and
only the last measurement counts.

Where the textbook method holds its level, ours should be about as sharp. `too-wide.csv` names each cell in which it is
not, and no other may join them. `--store` writes that file anew.
"""

import math
from pathlib import Path

import polars as pl
import pytest

from tests.simulation.designs import DESIGNS, HARDEST
from tests.simulation.grid import LIMITS, TABLES, WITH_A_TEXTBOOK, beside_the_textbook, measured, metrics_in
from tests.simulation.risks import HELD_OUT

# The samples of each round, for a design of up to 300 rows, and by how many standard errors a cell must exceed a limit
# to go on to the next round or, after the last, to fail.
FULL, QUICK = ((900, 0), (3_000, 0.5), (9_000, 3)), ((150, 2), (1_500, 3))
# Where a note is no excuse, it may still go with the odd sample that lacks rows or has one very heavy row.
_MOST_WARNED, _MOST_WARNED_WITH_FEW_CLUSTERS = 0.05, 0.2
TOO_WIDE, CELL = Path(__file__).with_name("too-wide.csv"), ["design", "table", "metric"]
# Nothing may be tuned to the held-out designs, so the docs give their misses. No other cell may join these.
HELD_OUT_MISSES = {
    3: {("metrics", "brier_skill"), ("metrics", "hinge_loss"), ("compare, unequal", "ici")},
    5: {("compare, unequal", "ici")},
    6: {("compare, unequal", "ici")},
    7: {("metrics", "average_precision"), ("compare, unequal", "ici")},
    10: {("compare, unequal", "average_precision")},
}


def pytest_generate_tests(metafunc):
    metafunc.parametrize("design", HARDEST if metafunc.config.getoption("--quick") else [*DESIGNS, *HELD_OUT], ids=str)


@pytest.fixture(scope="module")
def results(request):
    """Collects the cells, and at the end prints the worst of each kind of design."""
    cells = []
    yield cells
    table = pl.concat(cells, how="diagonal")
    if request.config.getoption("--store"):
        blunt = table.filter("is_blunt").select(*CELL, "textbook_covers", "times_as_wide", "power_lost")
        blunt.write_csv(TOO_WIDE, float_precision=3)
    request.config.cache.set("simulation/grid", table.to_dicts())
    print(f"\n{table.height:,} cells. The worst of each kind:")
    for (kind,), own in table.group_by("kind", maintain_order=True):
        print(kind)
        for rate in (*LIMITS, "warned"):
            among = own.filter(pl.col("table") != "gaps") if rate == "warned" else own
            cell = among.row(among[rate].arg_max(), named=True)
            print(f"  {rate} {cell[rate]:.1%}: " + "{metric} in {table}, {design} ({samples:,} samples)".format(**cell))


def judged(design, table, rounds):
    """Each metric's last rates, and whether it `fails`."""
    names, settled, limits = metrics_in(design, table), [], dict(LIMITS)
    sharpness = None
    if design.must_cover(table):
        limits["warned"] = _MOST_WARNED_WITH_FEW_CLUSTERS if design.can_lack_clusters else _MOST_WARNED
    for seed, (samples, margin) in enumerate(rounds):
        size = round(samples * TABLES[table] * min(1, math.sqrt(300 / design.rows)))
        cells = measured(design, table, names, size, seed)
        if seed == 0 and table in WITH_A_TEXTBOOK:
            sharpness = beside_the_textbook(design, table, cells, size)
        if not design.must_cover(table):
            cells = cells.with_columns(pl.col(f"silently {rate}").alias(rate) for rate in LIMITS)
        errors = {rate: (limit * (1 - limit) / pl.col("samples")).sqrt() for rate, limit in limits.items()}
        fails = pl.any_horizontal(pl.col(rate) > limit + margin * errors[rate] for rate, limit in limits.items())
        cells = cells.select("metric", "samples", *LIMITS, "warned", "absent", "width", fails=fails)
        settled.append(cells)
        if not (names := cells.filter("fails")["metric"].to_list()):
            break
    last = pl.concat(settled).unique("metric", keep="last", maintain_order=True).with_columns(table=pl.lit(table))
    return last if sharpness is None else last.join(sharpness, "metric", "left", maintain_order="left")


def test_each_side_holds_or_a_note_says_why_not(request, results, design):
    rounds = QUICK if request.config.getoption("--quick") else FULL
    cells = pl.concat((judged(design, table, rounds) for table in TABLES if metrics_in(design, table)), how="diagonal")
    results.append(cells := cells.with_columns(kind=pl.lit(design.kind), design=pl.lit(str(design))))
    documented = HELD_OUT_MISSES.get(HELD_OUT.index(design), set()) if design in HELD_OUT else set()
    failed = cells.filter("fails").drop("fails", "width").to_dicts()
    assert [cell for cell in failed if (cell["table"], cell["metric"]) not in documented] == []
    if rounds is FULL and not request.config.getoption("--store"):
        assert cells.filter("is_blunt").join(pl.read_csv(TOO_WIDE), CELL, "anti").to_dicts() == []
