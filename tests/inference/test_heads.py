import numpy as np
import pytest
import torch
from scipy.special import softmax
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression

from histoloop_server.discrimination import Schedule
from histoloop_server.inference.discriminator import discriminate
from histoloop_server.inference.heads import HEADS, fit_head, laplace
from histoloop_server.inference.heads.discriminant import discriminant
from histoloop_server.inference.heads.posterior import Posterior, TrainingSet
from histoloop_server.networks.bayesian import GaussianLinear
from histoloop_server.points import Points

NAMES = ["probabilities", "epistemic", "aleatoric"]


def clusters(count, classes=3, dimensions=16, seed=0):
    labels = np.arange(count) % classes
    centres = 2 * np.random.default_rng(1).normal(size=(classes, dimensions))
    return (centres[labels] + np.random.default_rng(seed).normal(size=(count, dimensions))).astype(np.float32), labels


def fit(head, vectors, labels, unlabelled, seed):
    return fit_head(head, {}, TrainingSet(Points.plain(vectors), labels, Points.plain(unlabelled), len(labels)), seed)


@pytest.fixture(scope="module", params=HEADS)
def head(request):
    return request.param


@pytest.fixture(scope="module")
def fitted(head):
    return fit(head, *clusters(30), clusters(200, seed=2)[0], seed=5)


def test_it_learns(head, fitted):
    vectors, labels = clusters(300, seed=3)
    least = 0.9 if head == "trees" else 0.97
    assert (fitted.score(Points.plain(vectors), 3, NAMES)["probabilities"].argmax(axis=1) == labels).mean() > least


def test_it_is_less_sure_between_classes(head, fitted):
    vectors, labels = clusters(300, seed=3)
    between = (vectors[labels == 0] + vectors[labels == 1]) / 2
    inside, outside = (fitted.score(Points.plain(rows), 3, NAMES)["epistemic"].mean() for rows in (vectors, between))
    assert outside > (2 if head == "trees" else 3) * inside


@pytest.mark.parametrize("shard", [1, 7, 512, 999])
def test_draws_do_not_depend_on_sharding(fitted, shard):
    vectors = clusters(1100, seed=4)[0]
    whole = fitted.score(Points.plain(vectors), 3, NAMES)
    replica = Posterior.from_arrays(fitted.to_arrays())
    pieces = [replica.score(Points.plain(vectors[start : start + shard]), 3, NAMES) for start in range(0, 1100, shard)]
    for name in NAMES:
        np.testing.assert_allclose(np.concatenate([piece[name] for piece in pieces]), whole[name], atol=2e-6)


def test_the_seed_fixes_the_draws(head, fitted):
    between = clusters(200)[0] / 4
    again, other = (fit(head, *clusters(30), clusters(200, seed=2)[0], seed) for seed in (5, 6))
    assert np.array_equal(again.draws(Points.plain(between), 3), fitted.draws(Points.plain(between), 3))
    assert not np.array_equal(other.draws(Points.plain(between), 3), fitted.draws(Points.plain(between), 3))


@pytest.mark.parametrize(("labels", "expected"), [([], [1 / 3] * 3), ([2] * 9, [1 / 30, 1 / 30, 28 / 30])])
def test_unseen_classes_keep_a_share(head, labels, expected):
    vectors = clusters(9)[0]
    posterior = fit(head, vectors[: len(labels)], np.array(labels, int), vectors, seed=0)
    np.testing.assert_allclose(
        posterior.score(Points.plain(vectors), 3, NAMES)["probabilities"], [expected] * 9, rtol=1e-6
    )


def test_outputs_go_to_the_classes_that_were_seen(head):
    vectors, labels = clusters(40, classes=2)
    p = fit(head, vectors, 1 + 2 * labels, vectors[:0], seed=0).score(Points.plain(vectors), 5, NAMES)["probabilities"]
    assert p.argmax(axis=1).tolist() == (1 + 2 * labels).tolist()
    np.testing.assert_allclose(p.sum(axis=1), 1, rtol=1e-5)


def test_the_laplace_mean_is_scikit_learns_balanced_regression():
    vectors, labels = (array[np.arange(90) % 9 != 0] for array in clusters(90))
    data = TrainingSet(Points.plain(vectors), labels, Points.plain(vectors[:0]), len(labels))
    mean = laplace.fit(data, 0, plain=True).layers[0].mean(axis=0)
    theirs = LogisticRegression(C=0.3, class_weight="balanced", fit_intercept=False, tol=1e-8, max_iter=999)
    theirs.fit(np.column_stack([vectors, np.ones(len(vectors))]), labels)
    np.testing.assert_allclose(mean, theirs.coef_, atol=3e-3)


def test_laplace_noise_has_the_inverse_hessian_as_its_covariance():
    rng = np.random.default_rng(0)
    inputs, weights, mean = rng.normal(size=(40, 2)), rng.uniform(0.5, 2, 40), rng.normal(size=(3, 2))
    hessian = np.eye(6) / 0.3
    for x, weight, p in zip(inputs, weights, softmax(inputs @ mean.T, axis=1), strict=True):
        hessian += weight * np.kron(np.diag(p) - np.outer(p, p), np.outer(x, x))
    noise = laplace.laplace_noise(inputs, weights, mean, 40_000, rng).reshape(-1, 6)
    np.testing.assert_allclose(np.cov(noise.T), np.linalg.inv(hessian), atol=5e-3)


def test_the_variational_layers_divergence_is_torchs():
    generator = torch.Generator().manual_seed(0)
    layer = GaussianLinear(5, 4, generator)
    normal = torch.distributions.Normal
    expected = torch.distributions.kl_divergence(
        normal(layer.mean, torch.nn.functional.softplus(layer.rho)), normal(0, 1)
    )
    assert layer.draw(generator)[1].item() == pytest.approx(expected.sum().item(), rel=1e-5)


def test_the_discriminator_tells_the_labelled_side_and_goes_on_from_its_weights():
    vectors, labels = clusters(300, classes=2)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    sides = vectors[labels == 1][:20], vectors[labels == 0][:100], vectors
    logits, weights = discriminate(*sides, Schedule(20, 32, 1e-3, 2, True, 2), np.empty(0), seed=0)
    assert ((logits > 0) == labels).mean() > 0.95
    np.testing.assert_allclose(discriminate(*sides, Schedule(1, 32, 0, 0, True, 2), weights, seed=1)[0], logits)


def test_the_discriminant_with_one_component_a_class_is_scikit_learns():
    vectors, labels = clusters(1600, classes=16, dimensions=8)
    (layer,) = discriminant(vectors, labels)
    theirs = LinearDiscriminantAnalysis(solver="lsqr", shrinkage=1 / 3).fit(vectors, labels)
    np.testing.assert_allclose(layer[:, :-1] * 5 * 1.5, theirs.coef_, atol=1e-3)


def test_a_class_of_several_kinds_is_not_blurred_into_one():
    vectors, kinds = clusters(900, classes=2, dimensions=32)
    middle = vectors[:300] / 4 + (vectors[kinds == 0].mean(axis=0) + vectors[kinds == 1].mean(axis=0)) * 3 / 8
    rows, labels = np.concatenate([vectors, middle]), np.repeat([0, 1], [900, 300])
    layers = discriminant(rows, labels)
    assert ((layers[..., :-1] @ rows.T + layers[..., -1:]).max(axis=0).argmax(axis=0) == labels).mean() > 0.97


def test_the_discriminant_takes_over_for_novel_patches_and_the_draws_still_differ():
    fitted = Posterior.from_arrays(fit("laplace", *clusters(30), clusters(600, seed=2)[0], seed=0).to_arrays())
    vectors, labels = clusters(90, seed=3)
    # The two halves of each point are of different classes, which shows which of them is read.
    unit = Points.plain(np.roll(vectors, 1, axis=0)).unit
    familiar, novel = (fitted.score(Points(unit, vectors, np.full(90, each)), 3, NAMES) for each in (1, 1.3))
    assert (familiar["probabilities"].argmax(axis=1) == labels).all()
    assert (novel["probabilities"].argmax(axis=1) == np.roll(labels, 1)).all()
    assert novel["epistemic"].min() > 0


def test_a_rare_class_gets_the_benefit_of_the_doubt_only_once_labels_are_ample():
    def bonus(counts):
        vectors, labels = clusters(900)
        rows = np.concatenate([np.flatnonzero(labels == target)[:count] for target, count in enumerate(counts)])
        data = TrainingSet(Points.plain(vectors[rows]), labels[rows], Points.plain(vectors[:0]), len(rows))
        with_it, without = (laplace.fit(data, 0, plain).layers[0][0, :, -1] for plain in (False, True))
        return with_it - without

    np.testing.assert_allclose(bonus([100, 50, 1]), [0.04, 0.08, 4], atol=1e-5)
    assert bonus([3, 2, 1]).max() < 0.05


@pytest.mark.parametrize("unlabelled", [0, 600])
def test_copies_of_the_labels_add_no_certainty(unlabelled):
    (vectors, labels), pool = clusters(30), Points.plain(clusters(unlabelled, seed=2)[0])
    once, often = (
        fit_head("laplace", {}, TrainingSet(Points.plain(np.tile(vectors, (n, 1))), np.tile(labels, n), pool, 30), 0)
        for n in (1, 8)
    )
    np.testing.assert_allclose(once.model.layers[0].mean(axis=0), often.model.layers[0].mean(axis=0), atol=5e-3)
    assert often.model.layers[0].std(axis=0).mean() == pytest.approx(once.model.layers[0].std(axis=0).mean(), rel=0.1)
