"""A class-balanced logistic regression from what a slide is made of to its label."""

import warnings

import numpy as np

from histoloop_server.arrays import Floats, Integers
from histoloop_server.regression import softmax_regression

_FOLDS = 5
# A share that hardly varies among these slides must not decide the label of the first one where it does.
_LEAST_DEVIATION = 0.1


def fit(features: Floats, targets: Integers, label_count: int) -> Floats:
    """(labels, features + 1), with the bias last. A label with no slide is never predicted."""
    from sklearn.linear_model import LogisticRegression

    weights, seen = np.zeros((label_count, features.shape[1] + 1), np.float32), np.unique(targets)
    weights[:, -1] = np.where(np.isin(np.arange(label_count), seen), 0, -1e4)
    if len(seen) > 1:
        mean, deviation = features.mean(axis=0), np.maximum(features.std(axis=0), _LEAST_DEVIATION)
        found = LogisticRegression(class_weight="balanced", max_iter=1000).fit((features - mean) / deviation, targets)
        slopes = found.coef_ / deviation
        # Of two labels, only the second has weights.
        weights[seen[-len(slopes) :]] = np.column_stack([slopes, found.intercept_ - slopes @ mean])
    return weights


def cross_validated(features: Floats, targets: Integers, cases: Integers) -> Floats:
    """(slides, labels): each from a regression that never saw the slide's case."""
    from sklearn.model_selection import StratifiedGroupKFold

    counts = np.bincount(targets)
    folds = StratifiedGroupKFold(int(min(_FOLDS, len(np.unique(cases)), counts.max())))
    found = np.empty((len(targets), len(counts)), np.float32)
    # It warns of a label with fewer slides than folds, which does no harm.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        for learnt, tried in list(folds.split(features, targets, cases)):
            found[tried] = softmax_regression(fit(features[learnt], targets[learnt], len(counts)), features[tried])
    return found
