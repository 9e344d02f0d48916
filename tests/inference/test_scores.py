import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from histoloop_server.class_weights import class_weights
from histoloop_server.inference import scores
from histoloop_server.orchestrator.strategies.strategy import top

EXACT = {"rtol": 1e-7, "atol": 1e-9}


@pytest.mark.parametrize("name", ["entropy", "bald", "mean_std", "epistemic", "margin", "least_confidence"])
def test_score_matches_its_worked_example(worked_examples, name):
    given_, expected = worked_examples[name]
    score = scores.SCORES[name](np.array(given_["probs"]))
    np.testing.assert_allclose(score, expected["score"], **EXACT)
    assert top(score, 2).tolist() == expected["top2"]


def test_kwon_matches_its_worked_example(worked_examples):
    given_, expected = worked_examples["kwon"]
    draws = np.array(given_["probs"])
    np.testing.assert_allclose(scores.probabilities(draws), expected["mean"], **EXACT)
    np.testing.assert_allclose(scores.epistemic_by_class(draws), expected["epistemic"], **EXACT)
    np.testing.assert_allclose(scores.aleatoric_by_class(draws), expected["aleatoric"], **EXACT)


@pytest.mark.parametrize("case", ["focal_weights", "focal_weights_empty_class"])
def test_class_weights_match_their_worked_example(worked_examples, case):
    given_, expected = worked_examples[case]
    np.testing.assert_allclose(class_weights(np.array(given_["counts"])), expected["weights"], **EXACT)


def test_confident_draws_that_disagree_are_all_epistemic():
    draws = np.array([[[1.0, 0.0], [0.5, 0.5]], [[0.0, 1.0], [0.5, 0.5]]])
    assert scores.epistemic(draws).tolist() == [0.5, 0]
    assert scores.aleatoric(draws).tolist() == [0, 0.5]
    np.testing.assert_allclose(scores.bald(draws), [np.log(2), 0])


@given(st.integers(0, 10_000), st.integers(1, 8), st.integers(2, 9))
def test_the_two_uncertainties_sum_to_the_predictive_variance(seed, count, classes):
    draws = np.random.default_rng(seed).dirichlet(np.full(classes, 0.3), (count, 5))
    total = 1 - (draws.mean(axis=0) ** 2).sum(axis=1)
    np.testing.assert_allclose(scores.epistemic(draws) + scores.aleatoric(draws), total, atol=1e-12)
