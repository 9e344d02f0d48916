"""Scores from Monte Carlo draws. Each takes probabilities of shape (draws, rows, classes)."""

from collections.abc import Callable

import numpy as np

from histoloop_server.arrays import Floats


def probabilities(draws: Floats) -> Floats:
    return np.asarray(draws.mean(axis=0))


def epistemic_by_class(draws: Floats) -> Floats:
    """What more labels could settle: mean_t (p_tc − p̄_c)² (Kwon et al., 2020)."""
    return np.asarray(draws.var(axis=0))


def aleatoric_by_class(draws: Floats) -> Floats:
    """What is ambiguous in the patch itself: mean_t p_tc·(1 − p_tc) (Kwon et al., 2020)."""
    return np.asarray((draws * (1 - draws)).mean(axis=0))


def epistemic(draws: Floats) -> Floats:
    return np.asarray(epistemic_by_class(draws).sum(axis=1))


def aleatoric(draws: Floats) -> Floats:
    return np.asarray(aleatoric_by_class(draws).sum(axis=1))


def entropy(draws: Floats) -> Floats:
    return _entropy(probabilities(draws))


def bald(draws: Floats) -> Floats:
    return np.asarray(entropy(draws) - _entropy(draws).mean(axis=0))


def mean_std(draws: Floats) -> Floats:
    return np.asarray(draws.std(axis=0).mean(axis=1))


def margin(draws: Floats) -> Floats:
    """One minus the gap between the two most probable classes."""
    ordered = np.sort(probabilities(draws), axis=1)
    return np.asarray(1 - (ordered[:, -1] - ordered[:, -2]))


def least_confidence(draws: Floats) -> Floats:
    return np.asarray(1 - probabilities(draws).max(axis=1))


def votes(draws: Floats) -> Floats:
    """(rows, classes): in how many draws each class is the likeliest."""
    return np.asarray((draws.argmax(axis=2)[..., None] == np.arange(draws.shape[2])).sum(axis=0), np.float32)


def _entropy(p: Floats) -> Floats:
    return np.asarray(-(p * np.log(np.where(p > 0, p, 1))).sum(axis=-1))


SCORES: dict[str, Callable[[Floats], Floats]] = {
    score.__name__: score
    for score in (
        probabilities,
        epistemic_by_class,
        aleatoric_by_class,
        epistemic,
        aleatoric,
        entropy,
        bald,
        mean_std,
        margin,
        least_confidence,
        votes,
    )
}
