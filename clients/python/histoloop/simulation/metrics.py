"""How good predictions are. A class that the test set lacks is left out of every mean over classes."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

TITLES = {
    "balanced_accuracy": "balanced accuracy",
    "accuracy": "accuracy",
    "f1": "mean F1",
    "auc": "mean AUC",
    "kappa": "quadratic kappa",
    "calibration_error": "calibration error",
}
_BINS = 10


@dataclass(frozen=True)
class Metrics:
    """`confusion[true][predicted]` counts patches. `auc` is None if the test set has only one class."""

    balanced_accuracy: float
    accuracy: float
    f1: float
    auc: float | None
    kappa: float
    calibration_error: float
    confusion: list[list[int]]


def measure(truth: NDArray[np.int64], probabilities: NDArray[np.float32]) -> Metrics:
    """`probabilities` is (patches, classes). Kappa takes the classes to be in order."""
    count, predicted = probabilities.shape[1], probabilities.argmax(axis=1)
    confusion = np.bincount(truth * count + predicted, minlength=count**2).reshape(count, count)
    right, actual, called = confusion.diagonal(), confusion.sum(axis=1), confusion.sum(axis=0)
    present = np.flatnonzero(actual)
    penalty = np.subtract.outer(np.arange(count), np.arange(count)) ** 2
    by_chance = (penalty * np.outer(actual, called)).sum() / len(truth)
    confidence = probabilities.max(axis=1)
    gaps = np.bincount(np.minimum(confidence * _BINS, _BINS - 1).astype(int), (predicted == truth) - confidence)
    return Metrics(
        balanced_accuracy=float((right[present] / actual[present]).mean()),
        accuracy=float(right.sum() / len(truth)),
        f1=float((2 * right[present] / (actual + called)[present]).mean()),
        auc=float(np.mean([_auc(probabilities[:, c], truth == c) for c in present])) if len(present) > 1 else None,
        kappa=float(1 - (penalty * confusion).sum() / by_chance) if by_chance else 1.0,
        calibration_error=float(np.abs(gaps).sum() / len(truth)),
        confusion=confusion.tolist(),
    )


def _auc(scores: NDArray[np.float32], positive: NDArray[np.bool_]) -> float:
    """The chance that a positive outranks a negative, with a tie counting half."""
    negatives = np.sort(scores[~positive])
    beaten = np.searchsorted(negatives, scores[positive], "left") + np.searchsorted(
        negatives, scores[positive], "right"
    )
    return float(beaten.mean() / (2 * len(negatives)))
