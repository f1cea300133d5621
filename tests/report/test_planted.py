"""A sample of the planted faults. `nox -s simulation` runs them all, several times."""

import numpy as np
import pytest

from tests.report.planting import FAULTS, SOUND


@pytest.mark.parametrize("planted", FAULTS[::13], ids=str)
def test_a_large_fault_is_on_the_first_screen_with_its_place(planted):
    screen = planted.screen(np.random.default_rng(0))
    assert planted.is_found(screen), screen
    assert not planted.has_a_tick(screen), screen


@pytest.mark.parametrize("planted", SOUND[::7], ids=str)
def test_a_sound_model_draws_no_fault(planted):
    assert [each for each in planted.screen(np.random.default_rng(0)) if each.result == "fault"] == []
