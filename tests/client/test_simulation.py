from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from sklearn import metrics as theirs

import histoloop
from histoloop.simulation import summary
from histoloop.simulation.arms import arms_of
from histoloop.simulation.curve import Point
from histoloop.simulation.metrics import Metrics, measure
from histoloop.simulation.oracle import Flaws, make_oracle


@given(st.integers(0, 1000), st.integers(3, 6))
def test_metrics_match_scikit_learn(seed, count):
    rng = np.random.default_rng(seed)
    truth = np.arange(90) % count
    scores = rng.integers(1, 4, (90, count)) + np.eye(count)[truth]
    probabilities = scores / scores.sum(axis=1, keepdims=True)
    ours, predicted = measure(truth, probabilities), probabilities.argmax(axis=1)
    assert ours.balanced_accuracy == pytest.approx(theirs.balanced_accuracy_score(truth, predicted))
    assert ours.f1 == pytest.approx(theirs.f1_score(truth, predicted, average="macro"))
    assert ours.auc == pytest.approx(theirs.roc_auc_score(truth, probabilities, multi_class="ovr"))
    assert ours.kappa == pytest.approx(theirs.cohen_kappa_score(truth, predicted, weights="quadratic"))
    assert ours.confusion == theirs.confusion_matrix(truth, predicted).tolist()


def test_calibration_error_and_an_absent_class():
    found = measure(np.array([0, 0, 0, 0]), np.array([[0.95, 0.05]] * 3 + [[0.05, 0.95]]))
    assert (found.calibration_error, found.balanced_accuracy, found.auc) == (pytest.approx(0.2), 0.75, None)


def test_labels_needed_are_read_between_points():
    curves = {"focus": (0.7, 0.9, 0.95), "random": (0.5, 0.7, 0.8), "bald": (0.5, 0.6, 0.7)}
    points = [
        Point(name, 0, 20 * (step + 1), 0, Metrics(value, 0, 0, 0, 0, 0, []))
        for name, values in curves.items()
        for step, value in enumerate(values)
    ]
    found = summary.needs(points, summary.default_target(points))
    assert [(need.labels, need.saved) for need in found] == [pytest.approx((30, 0.5)), (60, 0), (None, None)]


def test_an_interval_is_students():
    points = [Point("a", seed, 20, 0, Metrics(value, 0, 0, 0, 0, 0, [])) for seed, value in enumerate([0.7, 0.8, 0.9])]
    assert summary.averages(points)[0].margin == pytest.approx(4.3027 * 0.1 / 3**0.5, rel=1e-4)


def test_a_pool_is_thinned_and_its_oracle_errs_as_asked(tiles, tmp_path):
    classes = tiles[1]
    oracle = make_oracle(list(classes), classes, Flaws(rare={"mucosa": 0.2}, noise=0.1), 0, tmp_path)
    assert Counter(classes[file] for file in oracle.answers) == {"tumour": 40, "stroma": 40, "mucosa": 20}
    assert sum(answer != classes[file] for file, answer in oracle.answers.items()) == 10
    with pytest.raises(histoloop.InvalidInput, match="one of mucosa, stroma, tumour"):
        make_oracle(list(classes), classes, Flaws(rare={"fat": 0.1}), 0, tmp_path)


@pytest.mark.parametrize("keep_class", [False, True])
def test_corrupted_copies_take_their_originals_places(tiles, tmp_path, keep_class):
    oracle = make_oracle(list(tiles[1]), tiles[1], Flaws(corrupt=0.25, keep_class=keep_class), 0, tmp_path)
    assert (len(oracle.answers), len(oracle.corrupted)) == (120, 30)
    assert {oracle.answers[file] == histoloop.ARTIFACT for file in oracle.corrupted} == {not keep_class}
    blacked, blurred, blended = (np.asarray(Image.open(tmp_path / f"{number}.png")) for number in range(3))
    assert (blacked.max(axis=2) == 0).mean() == pytest.approx(0.75, abs=0.05)
    assert blurred[..., 0].std() < 4 < 10 < blended[..., 0].std() < 15


def test_a_count_that_only_some_seeds_reached_is_not_averaged():
    points = [
        Point("a", seed, labels, 0, Metrics(0.5, 0, 0, 0, 0, 0, [])) for seed, labels in [(0, 10), (1, 10), (1, 20)]
    ]
    assert [average.labels for average in summary.averages(points)] == [10]


def test_a_rare_class_is_corrupted_no_more_than_the_others(tiles, tmp_path):
    oracle = make_oracle(list(tiles[1]), tiles[1], Flaws(corrupt=0.3, rare={"mucosa": 0.1}), 0, tmp_path)
    assert Counter(oracle.answers.values())["mucosa"] >= 5


def test_savings_are_against_the_plainest_random_arm():
    def point(name, labels, accuracy):
        return Point(name, 0, labels, 0, Metrics(accuracy, 0, 0, None, 0, 0, []))

    points = [
        point("bald+end-to-end", 10, 0.9),
        point("random+end-to-end+stain", 20, 0.7),
        point("random+end-to-end", 40, 0.8),
    ]
    assert summary.default_target(points) == 0.8
    assert summary.needs(points, 0.8)[0].saved == 0.75


def test_arms_take_the_commands_learner_where_they_can():
    known = {"focus": ["frozen"], "bald": ["frozen", "end-to-end"]}
    arms = arms_of(["all", "bald+frozen+none", "bald + stain", "bald"], "end-to-end", ["flip"], known)
    assert [(arm.name, arm.strategy, arm.learner, arm.augment) for arm in arms] == [
        ("focus+frozen", "focus", "frozen", ["flip"]),
        ("bald", "bald", "end-to-end", ["flip"]),
        ("bald+frozen+none", "bald", "frozen", []),
        ("bald+stain", "bald", "end-to-end", ["stain"]),
    ]
