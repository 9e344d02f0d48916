import math

import pytest
import torch

from histoloop_server.generative import losses
from histoloop_server.generative.prior import ClassPrior, maps_of


def drawn(*shape):
    return torch.randn(2, *shape, generator=torch.Generator().manual_seed(0)).unbind()


def test_classification_and_discrimination():
    assert losses.classification(torch.tensor([[0.2, 0.8]]).log(), torch.tensor([0])) == pytest.approx(-math.log(0.2))
    verdicts = torch.tensor([[0.9], [0.3], [0.4]]).logit()
    assert losses.discrimination(*verdicts) == pytest.approx(-math.log(0.9 * 0.7 * 0.6))


def test_the_divergence_is_torchs():
    (mean, log_variance), normal = drawn(4, 7), torch.distributions.Normal
    expected = torch.distributions.kl_divergence(normal(mean, log_variance.exp().sqrt()), normal(0, 1))
    assert losses.divergence(mean, log_variance) == pytest.approx(expected.sum(dim=1).mean().item(), rel=1e-5)


def test_reconstruction_sums_within_a_sample_and_averages_over_the_batch():
    assert losses.reconstruction(torch.ones(5, 3, 2, 2), torch.full((5, 4), 2.0)) == (12 + 16) / 2


def test_feature_matching_compares_means():
    (real, sampled), targets = drawn(6, 3), torch.tensor([0, 2, 2, 0, 2, 5])

    def gap(rows):
        return (real[rows].mean(dim=0) - sampled[rows].mean(dim=0)).square().sum().item() / 2

    assert losses.feature_matching(real, sampled) == pytest.approx(gap(targets >= 0), rel=1e-5)
    by_class = sum(gap(targets == target) for target in (0, 2, 5))
    assert losses.class_feature_matching(real, sampled, targets) == pytest.approx(by_class, rel=1e-5)


def test_the_prior_draws_each_class_as_it_has_seen_it():
    torch.manual_seed(0)
    prior, classes = ClassPrior(), torch.tensor([3, 200] * 100)
    latents = prior.draw(classes, 32) * torch.tensor([[0.5], [2]]).repeat(100, 1) + (classes[:, None] == 3) * 4
    prior.observe(latents, classes, 32)
    for maps in maps_of(prior.draw(classes, 64), 64):
        assert [maps[::2].mean(), maps[::2].std(), maps[1::2].std()] == pytest.approx([4, 0.5, 2], rel=0.15)
