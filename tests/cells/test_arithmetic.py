"""Metrics, seams and the choice of fields, against sums done by hand."""

import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from histoloop import Nucleus
from histoloop.cells.metrics import measure
from histoloop.cells.rates import Rates
from histoloop_server.image_file import ImageFile
from histoloop_server.nuclei import Nuclei
from histoloop_server.orchestrator.cells import choosing
from histoloop_server.orchestrator.cells.tiling import TILE_PX, Tiling

pytestmark = pytest.mark.cells


def square(label, x, confidence=None):
    return replace(Nucleus.outlined(label, [(x, 0), (x + 12, 0), (x + 12, 12), (x, 12)]), confidence=confidence)


def test_precision_is_not_specificity():
    rates = Rates(true_positives=8, false_positives=4, false_negatives=2, true_negatives=36)
    assert (rates.sensitivity, rates.specificity, rates.ppv, rates.npv) == (0.8, 0.9, 8 / 12, 36 / 38)
    assert (rates.f1, rates.g_mean, rates.accuracy) == pytest.approx((16 / 22, math.sqrt(0.72), 0.88))
    assert rates.predictive_values(0.01) == pytest.approx((0.008 / 0.107, 0.891 / 0.893))


def test_detections_match_at_half_an_overlap_and_only_once():
    truth = [square("a", 0), square("a", 100), square("a", 200), square("b", 300)]
    # A shift of 4 overlaps by exactly a half, and one of 5 by less.
    found = [
        square("a", 4, 0.9),
        square("a", 1, 0.8),
        square("a", 105, 0.7),
        square("a", 200, 0.6),
        square("a", 300, 0.5),
    ]
    metrics = measure(["a", "b", "c"], [(truth, found, 6)])
    assert metrics.detection == Rates(3, 2, 1, 0)
    assert metrics.classes["a"] == Rates(2, 3, 1, 0)
    assert metrics.classes["b"] == Rates(0, 0, 1, 5)
    assert metrics.average_precision == pytest.approx({"a": (1 + 2 / 4) / 3, "b": 0})
    assert (metrics.mean_ap, metrics.mean_ar) == pytest.approx((0.25, 1 / 3))


def test_a_point_matches_within_the_radius():
    truth = [Nucleus("a", 6, 6), Nucleus("a", 113, 6)]
    assert measure(["a"], [(truth, [square("a", 5), square("a", 100)], 6)]).detection == Rates(1, 1, 1, 0)


@given(st.integers(0, 2**32 - 1), st.sampled_from([0.5, 0.25, 0.243]), st.sampled_from([0.5, 0.25]))
def test_tiles_that_disagree_a_little_count_each_nucleus_once(seed, file_mpp, mpp):
    rng, side = np.random.default_rng(seed), round(2500 * mpp / file_mpp)
    file = ImageFile("", "", 0, 0, side + 70, side + 30, False, file_mpp, file_mpp, 70, 30, side, side)
    tiling, pitch = Tiling.of(file, mpp), 6 / file_mpp
    near = np.add.outer(tiling.cores[:3, 0] - 70, pitch * (np.arange(-3, 4) + rng.uniform(-0.2, 0.2))).ravel()
    truth = np.array([(70 + x, 30 + y) for x in near[near > pitch / 2] for y in near[near > pitch / 2]])
    parts = []
    for number, tile in enumerate(tiling.tiles(slice(None))):
        seen = (truth + rng.uniform(-0.6, 0.6, truth.shape) / file_mpp - tile[:2]) * TILE_PX / tile[2:]
        seen = seen[((seen > 0) & (seen < TILE_PX)).all(axis=1)]
        parts.append(tiling.placed(number, Nuclei.drawn(seen, [0] * len(seen), [[]] * len(seen))).centres)
    numbers, centres = np.repeat(np.arange(len(parts)), [*map(len, parts)]), np.concatenate(parts)
    at_seam = np.flatnonzero(tiling.is_at_seam(numbers, centres))
    kept = np.delete(centres, at_seam[tiling.repeats(numbers[at_seam], centres[at_seam])], axis=0)
    assert len(centres) > len(truth)
    nearest = np.linalg.norm(kept[:, None] - truth, axis=2).argmin(axis=1)
    assert sorted(nearest) == list(range(len(truth)))


def test_a_field_is_worth_more_for_its_doubt_and_for_a_rare_class():
    def of(*classes):
        return replace(
            Nuclei.drawn([(0, 0)] * len(classes), classes, [[]] * len(classes)), probabilities=np.eye(2)[[*classes]]
        )

    rarity = choosing.rarities(np.array([99, 1]))
    plain, doubted, rare = (
        choosing.worth(*each, rarity) for each in ((of(0, 0), 0.1), (of(0, 0), 0.6), (of(0, 1), 0.1))
    )
    assert plain < doubted < rare
    assert choosing.best([1, 0.9, 0.6, 0.1], [0, 0, 1, 2], 9) == [0, 2, 1, 3]
