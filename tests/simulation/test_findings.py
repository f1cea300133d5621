"""How often the report faults a sound model. Pages are not drawn."""

import numpy as np
import polars as pl
from scipy.special import ndtr

import fourfold as ff
from tests.report.pages import first_screen
from tests.report.planting import FAULTS, SOUND

# Rows, the mean logit, and what is passed to evaluate.
DESIGNS = {
    "120 rows": (120, -1.5, {}),
    "rare": (20_000, -6, {"threshold": 0.02}),
    "segments with their own base rates": (4_000, -1, {"slices": ["region", "device"]}),
    "decisions by segment": (4_000, -1, {"score": pl.col("p") > 0.4, "slices": ["region", "device"]}),
    "weights and clusters": (2_000, -1, {"weight": "weight", "cluster": "cluster", "slices": "region"}),
    "three models over twelve weeks": (3_600, -1, {"score": ["p", "q", "r"], "by": "week", "slices": "device"}),
}


def sound(rng, rows, mean, is_clustered):
    """Each model sees the region and its own part of the causes, and gives the true probability from those."""
    region, cluster = rng.integers(0, 8, rows), np.arange(rows) // 8
    parts = rng.normal(size=(3, rows))
    centre = mean + (region - 3.5) / 5
    noise = rng.normal(size=rows)
    if is_clustered:
        noise = (noise + rng.normal(size=rows)[cluster]) / 2**0.5
    # With a probit link, leaving out a normal cause only widens the noise.
    scores = {
        name: ndtr((centre / 1.7 + 0.6 * parts[:seen].sum(0)) / (1 + 0.36 * (3 - seen)) ** 0.5)
        for name, seen in zip("rqp", (1, 2, 3), strict=True)
    }
    keys = {
        "region": region,
        "device": rng.integers(0, 3, rows),
        "week": np.arange(rows) * 12 // rows,
        "cluster": cluster,
    }
    y = centre / 1.7 + 0.6 * parts.sum(0) > noise
    return pl.DataFrame({"y": y, **scores, **keys, "weight": rng.lognormal(0, 0.7, rows)})


def test_a_sound_model_rarely_draws_a_warning(request, expect):
    """A run takes up to two seconds, so the quick version can only judge the designs together."""
    rng, is_quick, warned = np.random.default_rng(1), request.config.getoption("--quick"), {}
    for design, (rows, mean, settings) in DESIGNS.items():
        warned[design] = []
        for _ in range((3 if is_quick else 150) // (3 if "by" in settings else 1)):
            ev = ff.evaluate(sound(rng, rows, mean, "cluster" in settings), **{"label": "y", "score": "p"} | settings)
            warned[design].append(any(each.result == "fault" for each in first_screen(ev)))
    every = np.concatenate(list(warned.values()))
    each = {} if is_quick else {design: np.mean(runs) for design, runs in warned.items()}
    expect({"all": every.mean(), **each}, len(every), high=0.05)


def test_planted_faults_are_found_and_never_get_a_tick(request, expect):
    rng, is_quick = np.random.default_rng(2), request.config.getoption("--quick")
    runs = [(each, each.screen(rng)) for each in (FAULTS[5::17] if is_quick else FAULTS)]
    print("\nMissed:", [str(each) for each, screen in runs if not each.is_found(screen)])
    assert [str(each) for each, screen in runs if each.has_a_tick(screen)] == []
    expect({"found": np.mean([each.is_found(screen) for each, screen in runs])}, len(runs), low=0.95)


def test_sound_models_in_every_mode_rarely_draw_a_fault(request, expect):
    rng, designs = np.random.default_rng(3), SOUND[3::9] if request.config.getoption("--quick") else SOUND * 3
    faults = [any(check.result == "fault" for check in each.screen(rng)) for each in designs]
    expect({"faulted": np.mean(faults)}, len(faults), high=0.05)
