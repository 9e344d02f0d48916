import numpy as np

from histoloop_server.outliers.familiarity import Familiarity


def patients(count, rng):
    """They vary in 8 of 40 directions, each about a mean of its own."""
    scale = np.where(np.arange(40) < 8, 1, 0.02)
    turn = np.linalg.qr(np.random.default_rng(0).normal(size=(40, 40)))[0]
    rows = (rng.normal(size=(count, 100, 40)) + 0.5 * rng.normal(size=(count, 1, 40))) * scale
    return (rows @ turn).astype(np.float32), turn


def test_a_new_patient_is_familiar_and_a_small_shift_where_none_varies_is_not():
    rng = np.random.default_rng(1)
    (known, turn), (new, _) = patients(12, rng), patients(20, rng)
    found = Familiarity.fit(known.reshape(-1, 40), np.repeat(np.arange(12), 100))
    medians = [np.median(found.strangeness(each)) for each in new]
    assert 0.9 < np.median(medians) < 1.1
    assert np.mean(medians > found.limits[1]) <= 0.1
    assert np.median(found.strangeness(new[0] + 0.6 * turn[-1])) > found.limits[1]


def test_a_pool_of_one_patch_or_of_identical_ones_gives_finite_values():
    for count in (1, 6):
        found = Familiarity.fit(np.ones((count, 5), np.float32), np.zeros(count, int))
        assert found.strangeness(np.ones((1, 5), np.float32))[0] < found.limits[0]
