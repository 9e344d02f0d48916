"""Computations that help a person to check the labels and to see the pool."""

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


def laid_out(vectors: Floats) -> Floats:
    """(rows, 2), from 0 to 1: a t-SNE."""
    from sklearn.manifold import TSNE

    if min(vectors.shape) < 3 or not np.ptp(vectors, axis=0).any():
        return np.repeat((np.arange(len(vectors), dtype=np.float32)[:, None] + 0.5) / len(vectors), 2, axis=1)
    places = TSNE(perplexity=min(30, (len(vectors) - 1) / 3), max_iter=400, random_state=0).fit_transform(vectors)
    return np.asarray((places - places.min(axis=0)) / np.maximum(np.ptp(places, axis=0), 1e-9), np.float32)
