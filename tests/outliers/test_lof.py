import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import neighbors

from histoloop_server.outliers.lof import LocalOutlierFactor

FLOAT32 = {"rtol": 1e-4, "atol": 1e-6}


@pytest.mark.parametrize("case", ["lof", "lof_k_too_large", "lof_duplicates", "lof_single_reference"])
def test_it_matches_its_worked_example(worked_examples, case):
    given_, expected = worked_examples[case]
    lof = LocalOutlierFactor(np.array(given_["reference"], float), given_["k"])
    np.testing.assert_allclose(lof(np.array(given_["query"], float)), expected["lof"], **FLOAT32)
    if "k_used" in expected:
        assert lof.k == expected["k_used"]
        np.testing.assert_allclose(lof.k_distance, expected["reference_k_distance"], **FLOAT32)
        np.testing.assert_allclose(lof.density, expected["reference_lrd"], **FLOAT32)


@given(st.integers(0, 1000), st.integers(60, 300), st.sampled_from([3, 16, 128]), st.sampled_from([2, 10, 50]))
def test_it_matches_scikit_learn(seed, count, dimensions, k):
    rng = np.random.default_rng(seed)
    reference = (100 + rng.normal(size=(count, dimensions))).astype(np.float32)
    queries = (100 + 2 * rng.normal(size=(40, dimensions))).astype(np.float32)
    theirs = neighbors.LocalOutlierFactor(k, novelty=True).fit(reference.astype(float))
    np.testing.assert_allclose(
        LocalOutlierFactor(reference, k)(queries), -theirs.score_samples(queries.astype(float)), rtol=1e-3
    )


def test_with_no_reference_nothing_is_an_outlier():
    assert LocalOutlierFactor(np.empty((0, 4)), 10)(np.ones((2, 4))).tolist() == [1, 1]
