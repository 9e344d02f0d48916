"""Cross-validation, which helps a person to check the labels."""

import numpy as np

from histoloop_server.arrays import Floats, Integers
from histoloop_server.inference.heads import laplace

_FOLDS = 5


def cross_validated(vectors: Floats, targets: Integers, class_count: int) -> Floats:
    """(rows, class_count): from a head that never saw the row. All 0 where none could know its class."""
    folds = np.empty(len(targets), np.int64)
    folds[np.argsort(targets, kind="stable")] = np.arange(len(targets)) % _FOLDS
    probabilities = np.zeros((len(targets), class_count), np.float32)
    for fold in range(_FOLDS):
        seen, positions = np.unique(targets[folds != fold], return_inverse=True)
        rows = np.flatnonzero((folds == fold) & np.isin(targets, seen))
        if len(seen) > 1:
            probabilities[np.ix_(rows, seen)] = laplace.predicted(vectors[folds != fold], positions, vectors[rows])
    return probabilities
