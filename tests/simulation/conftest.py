"""Seeded simulations. Each measured rate is printed, and must meet its target up to the error of the simulation."""

import math

import numpy as np
import pytest


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="run a tenth of the samples")
    parser.addoption("--store", action="store_true", help="write the list of cells that are too wide")


@pytest.fixture
def rng():
    return np.random.default_rng(20)


@pytest.fixture
def samples(request):
    return lambda full: full // 10 if request.config.getoption("--quick") else full


@pytest.fixture
def expect(request):
    """Check rates against a range. The full run allows no margin; the quick one allows three standard errors."""
    is_quick = request.config.getoption("--quick")

    def check(rates, runs, low=0.0, high=1.0):
        print(
            f"\n{request.node.name} ({runs:,} samples): "
            + ", ".join(f"{name} {rate:.1%}" for name, rate in rates.items())
        )
        least, most = (
            end + sign * 3 * is_quick * math.sqrt(end * (1 - end) / runs) for end, sign in ((low, -1), (high, 1))
        )
        assert rates
        assert {name: rate for name, rate in rates.items() if not least <= rate <= most} == {}

    return check
