"""The rule of the grid, where so many positives and so many negatives were drawn and `prevalence` is given."""

import zlib
from dataclasses import dataclass

import numpy as np
import polars as pl

from tests.simulation.designs import Design
from tests.simulation.grid import LIMITS
from tests.simulation.test_grid import FULL, QUICK, judged


@dataclass(frozen=True)
class CaseControl(Design):
    negatives: int = 100

    def __str__(self):
        return f"auc={self.auc} {self.positives} against {self.negatives} at {self.prevalence} {self.kind}".strip()

    @property
    def rows(self):
        return self.positives + self.negatives

    @property
    def can_lack_clusters(self):
        return False

    def must_cover(self, table):
        """A small segment's precision rests on a dozen heavy controls, and if those are uneven a note says so."""
        return super().must_cover(table) and not (table == "gaps" and self.weight_sigma)

    @property
    def settings(self):
        return super().settings | {"prevalence": self.prevalence}

    def draw(self, samples, seed=0, batch=0):
        rng = np.random.default_rng([zlib.crc32(str(self).encode()), seed, batch])
        place = np.arange(samples * self.rows)
        y, cluster = place % self.rows < self.positives, place // (self.rows // (self.clusters or self.rows))

        def noise():
            return 0.7**0.5 * rng.normal(size=len(place))[cluster] + 0.3**0.5 * rng.normal(size=len(place))

        common = noise()
        scores = {
            name: self._score(separation * y + 0.8 * common + 0.6 * noise(), separation)
            for name, separation in self._models.items()
        }
        keys = {"sample": place // self.rows, "cluster": cluster, "small": cluster % 3 == 0}
        return pl.DataFrame({"y": y, "w": rng.lognormal(0, self.weight_sigma, len(y)), **keys, **scores})


DESIGNS = [
    CaseControl("", 0.9, 50, 0.01),
    CaseControl("", 0.75, 100, 0.05),
    CaseControl("", 0.97, 25, 0.1, negatives=50),
    CaseControl("", 0.8, 30, 0.5, negatives=200),
    CaseControl("with weights", 0.85, 100, 0.05, weight_sigma=1),
    CaseControl("with clusters", 0.85, 100, 0.05, clusters=50),
]
TABLES = ("metrics", "bootstrap", "compare", "compare, unequal", "gaps")


def pytest_generate_tests(metafunc):
    metafunc.parametrize("design", DESIGNS[:1] if metafunc.config.getoption("--quick") else DESIGNS, ids=str)


def test_each_side_holds_or_a_note_says_why_not(request, design):
    rounds, tables = (QUICK, TABLES[:1]) if request.config.getoption("--quick") else (FULL, TABLES)
    cells = pl.concat((judged(design, table, rounds) for table in tables), how="diagonal")
    worst = {rate: cells.row(cells[rate].arg_max(), named=True) for rate in LIMITS}
    print(f"\n{design}, {cells.height} cells:")
    for rate, cell in worst.items():
        print(f"  {rate} {cell[rate]:.1%}: " + "{metric} in {table} ({samples:,} samples)".format(**cell))
    assert cells.filter("fails").drop("fails", "width").to_dicts() == []
