import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from histoloop_server.outliers.coverage import cover
from histoloop_server.outliers.space import Space


def unit(vectors):
    return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)


@given(st.integers(0, 1000), st.integers(0, 5))
def test_each_lazy_pick_has_the_largest_gain(seed, chosen_count):
    rng = np.random.default_rng(seed)
    vectors, chosen, weights = (
        unit(rng.normal(size=(150, 5))),
        unit(rng.normal(size=(chosen_count, 5))),
        rng.random(150),
    )

    def kernel(a):
        return np.exp(-((a[:, None] - vectors[None]) ** 2).sum(axis=2) / 0.5)

    covered = kernel(chosen).max(axis=0, initial=0)
    for pick in cover(vectors, weights, chosen, 8, rng):
        gains = np.maximum(kernel(vectors) - covered, 0) @ weights
        assert gains[pick] == pytest.approx(gains.max(), rel=1e-4)
        covered = np.maximum(covered, kernel(vectors)[pick])


def test_a_sampled_problem_still_finds_a_small_heavy_cluster():
    rng = np.random.default_rng(0)
    cluster = np.minimum(np.arange(20_000) // 4990, 4)
    vectors = unit(np.eye(8)[cluster] + 0.03 * rng.normal(size=(20_000, 8)))
    picks = cover(vectors, np.where(cluster == 4, 100.0, 1), vectors[:0], 5, rng)
    assert sorted(cluster[picks]) == [0, 1, 2, 3, 4]


def test_identical_weightless_vectors_still_fill_the_batch():
    picks = cover(unit(np.ones((9, 3))), np.zeros(9), unit(np.ones((1, 3))), 20, np.random.default_rng(0))
    assert sorted(picks) == list(range(9))


@pytest.mark.parametrize("embeddings", [np.ones((1, 7)), np.ones((60, 7)), np.eye(2, 7), np.zeros((3, 7))])
def test_a_degenerate_pool_gives_finite_vectors(embeddings):
    space = Space.fit(embeddings.astype(np.float32), embeddings[:1] * 0)
    points = space.points(np.random.default_rng(0).normal(size=(4, 7)).astype(np.float32))
    assert np.isfinite(np.column_stack([points.smooth, points.novelty, space.knn_distance(points.unit)])).all()


def test_smoothing_averages_with_the_five_nearest_others():
    embeddings = np.random.default_rng(0).normal(size=(600, 200)).astype(np.float32)
    space = Space.fit(embeddings, embeddings[:0])
    vectors = space.unit(embeddings[:25])
    neighbours = np.argsort(-vectors @ space.bank.T, axis=1)[:, 1:6]
    assert vectors.shape == (25, 128)
    np.testing.assert_allclose(
        space.points(embeddings[:25]).smooth, 11 * unit(vectors + space.bank[neighbours].mean(axis=1)), atol=1e-4
    )


def test_what_turning_changes_counts_for_less():
    rng = np.random.default_rng(0)
    embeddings, changes = rng.normal(size=(500, 6)).astype(np.float32), rng.normal(size=(50, 1)) * [1.5, 0, 0, 0, 0, 0]
    weights = np.linalg.norm(Space.fit(embeddings, changes).projection, axis=1)
    assert weights[0] < 0.4 * weights[1:].min()


def test_novelty_is_about_one_for_the_pools_own_kind_however_dense_that_is():
    rng = np.random.default_rng(0)
    centres = rng.normal(size=(2, 40))

    def around(centre, spread, count):
        return (centres[centre] + spread * rng.normal(size=(count, 40))).astype(np.float32)

    space = Space.fit(np.concatenate([around(0, 0.05, 400), around(1, 0.5, 400)]), np.zeros((0, 40)))
    dense, loose, strange = (space.points(around(*kind, 100)).novelty for kind in ((0, 0.05), (1, 0.5), (0, 0.15)))
    assert [np.median(dense), np.median(loose)] == pytest.approx([1, 1], abs=0.08)
    assert strange.min() > 1.2
