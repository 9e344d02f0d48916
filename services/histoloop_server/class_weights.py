"""Weights that let a rare class count as much as a common one."""

import numpy as np

from histoloop_server.arrays import Floats, Integers


def class_weights(counts: Integers) -> Floats:
    """w_c = |L| / (C·N_c), where a class with no label counts as having one."""
    return np.asarray(counts.sum() / (len(counts) * np.maximum(counts, 1)))
