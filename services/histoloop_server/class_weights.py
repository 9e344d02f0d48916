"""Weights that let a rare class count as much as a common one."""

import numpy as np

from histoloop_server.arrays import Floats, Integers


def class_weights(counts: Integers) -> Floats:
    """w_c = |L| / (C·N_c), where a class with no label counts as having one."""
    return np.asarray(counts.sum() / (len(counts) * np.maximum(counts, 1)))


def balancing_weights(targets: Integers) -> Floats:
    """For each example, the weight of its class among those that are present."""
    _, positions, counts = np.unique(targets, return_inverse=True, return_counts=True)
    return class_weights(counts)[positions].astype(np.float32)
