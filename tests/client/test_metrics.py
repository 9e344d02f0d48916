import numpy as np
import pytest
from sklearn import metrics

from histoloop.metrics import Tallies


@pytest.fixture
def rows():
    rng = np.random.default_rng(0)
    truth, cases = rng.integers(4, size=600), rng.integers(12, size=600)
    odds = np.exp((rng.normal(size=(600, 4)) + 1.5 * np.eye(4)[truth]).round(0))
    return truth, odds / odds.sum(axis=1, keepdims=True), rng.uniform(0.2, 5, 600), cases


def test_every_measure_of_a_resample_is_scikit_learns_with_those_weights(rows):
    truth, p, weights, cases = rows
    times = np.random.default_rng(1).integers(3, size=(2, 12)).astype(float)
    tallies, called = Tallies(*rows), p.argmax(axis=1)
    for resample in (times, times[:1]):
        given = {"sample_weight": weights * resample[0, cases]}
        expected = {
            tallies.accuracy: metrics.accuracy_score(truth, called, **given),
            tallies.balanced_accuracy: metrics.balanced_accuracy_score(truth, called, **given),
            tallies.recall: metrics.recall_score(truth, called, average=None, **given),
            tallies.precision: metrics.precision_score(truth, called, average=None, **given),
            tallies.f1: metrics.f1_score(truth, called, average="macro", **given),
            tallies.kappa: metrics.cohen_kappa_score(truth, called, **given),
            tallies.auc: metrics.roc_auc_score(truth, p, multi_class="ovr", **given),
            tallies.brier: metrics.brier_score_loss(truth, p, **given) / 2,
        }
        for measure, value in expected.items():
            assert measure(resample)[0] == pytest.approx(value), measure.__name__


def test_quadratic_kappa_follows_the_order_and_not_the_ids(rows):
    truth, p, weights, _ = rows
    order = [2, 0, 3, 1]
    grades = np.argsort(order)
    expected = metrics.cohen_kappa_score(
        grades[truth], grades[p.argmax(axis=1)], weights="quadratic", sample_weight=weights
    )
    assert Tallies(*rows).kappa(np.ones((1, 12)), order)[0] == pytest.approx(expected)


def test_calibration_error_is_the_weighted_gap_between_confidence_and_accuracy():
    p = np.array([[0.95, 0.05], [0.95, 0.05], [0.35, 0.65]])
    tallies = Tallies(np.array([0, 1, 1]), p, np.array([1.0, 1, 2]), np.zeros(3, int))
    assert tallies.calibration_error(tallies.once)[0] == pytest.approx(0.5 * 0.45 + 0.5 * 0.35)
    assert tallies.reliability() == [(0.65, 1, 1), (0.95, 0.5, 2)]
