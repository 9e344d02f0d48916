"""The measures that a simulation reports."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from histoloop.metrics import Tallies

TITLES = {
    "balanced_accuracy": "balanced accuracy",
    "accuracy": "accuracy",
    "f1": "mean F1",
    "auc": "mean AUC",
    "kappa": "quadratic kappa",
    "calibration_error": "calibration error",
}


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
    tallies = Tallies(truth, probabilities, np.ones(len(truth)), np.zeros(len(truth), np.int64))
    once = tallies.once
    return Metrics(
        balanced_accuracy=float(tallies.balanced_accuracy(once)[0]),
        accuracy=float(tallies.accuracy(once)[0]),
        f1=float(tallies.f1(once)[0]),
        auc=float(tallies.auc(once)[0]) if np.ptp(truth) else None,
        kappa=float(np.nan_to_num(tallies.kappa(once, range(tallies.class_count))[0], nan=1)),
        calibration_error=float(tallies.calibration_error(once)[0]),
        confusion=tallies.confusion().tolist(),
    )
