"""A fitted logistic regression."""

import numpy as np

from histoloop_server.arrays import Floats


def softmax_regression(weights: Floats, features: Floats) -> Floats:
    """(rows, outputs), from weights of (outputs, features + 1) with the bias last."""
    logits = features @ weights[:, :-1].T + weights[:, -1]
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return np.asarray(odds / odds.sum(axis=1, keepdims=True))
