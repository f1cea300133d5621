"""Settings shared by the tests and the doctests."""

import polars as pl
import pytest
from hypothesis import HealthCheck, Phase, settings

import fourfold as ff

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=15,
    suppress_health_check=list(HealthCheck),
    # Shrinking a failed law takes minutes, and the tables are small to begin with.
    phases=[Phase.explicit, Phase.generate],
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _as_a_reader_would(request, doctest_namespace):
    """An example has the usual imports, and may write files."""
    doctest_namespace.update(pl=pl, ff=ff)
    if isinstance(request.node, pytest.DoctestItem):
        request.getfixturevalue("monkeypatch").chdir(request.getfixturevalue("tmp_path"))
