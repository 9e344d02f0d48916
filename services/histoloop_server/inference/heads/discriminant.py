"""Mixture discriminant analysis (Hastie and Tibshirani, 1996), for patches that are unlike the pool.

A logistic head is shaped by the few labels at the classes' borders, and smoothing drags a strange patch towards
whatever happens to lie nearest. Means and their shared spread, taken over the pool, hold better on a new slide.
"""

import numpy as np

from histoloop_server.arrays import Floats, Integers
from histoloop_server.class_weights import balancing_weights

# Shared among the classes. One such as "not tumour" is several kinds of tissue, which one mean would blur.
_COMPONENTS = 16
_LEAST_ROWS_PER_COMPONENT = 30
_REFINEMENTS = 8
# Of the mean variance, added in every direction.
_SHRINKAGE = 0.5
# The directions are far from independent evidence, so the Gaussians' own odds are much too sure.
_TEMPERATURE = 5
# Against the length of a unit vector: classes with no spread at all must not give infinite odds.
_LEAST_SPREAD = 0.05


def discriminant(unit: Floats, targets: Integers) -> Floats:
    """(components, classes, dimensions + 1), with the bias last. A class's logit is its best component's.

    Every class needs a row, and all are taken to be equally likely.
    """
    class_count = int(targets.max()) + 1
    each = max(1, round(_COMPONENTS / class_count))
    means, residuals = np.empty((each, class_count, unit.shape[1])), np.empty_like(unit)
    for target in range(class_count):
        own = unit[targets == target]
        centres, nearest = _clusters(own, min(each, 1 + len(own) // _LEAST_ROWS_PER_COMPONENT))
        means[:, target] = np.resize(centres, (each, unit.shape[1]))
        residuals[targets == target] = own - centres[nearest]
    residuals *= np.sqrt(balancing_weights(targets))[:, None]
    covariance = np.asarray(residuals.T @ residuals, np.float64) / len(unit)
    covariance += _SHRINKAGE * max(np.trace(covariance), _LEAST_SPREAD) / len(covariance) * np.eye(len(covariance))
    weights = means @ np.linalg.inv(covariance)
    return np.asarray(np.dstack([weights, -(weights * means).sum(axis=2) / 2]) / _TEMPERATURE, np.float32)


def _clusters(rows: Floats, count: int) -> tuple[Floats, Integers]:
    """k-means from evenly spaced rows: the centres, and each row's."""
    centres = rows[np.arange(count) * len(rows) // count]
    for _ in range(_REFINEMENTS):
        nearest = (rows @ centres.T - (centres**2).sum(axis=1) / 2).argmax(axis=1)
        members = (nearest == np.arange(count)[:, None]).astype(np.float32)
        sizes = members.sum(axis=1, keepdims=True)
        centres = np.where(sizes, members @ rows / np.maximum(sizes, 1), centres)
    return centres, nearest
