"""How good predictions are. A class with no true example is left out of every mean over classes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[Any]

BINS = 10
_MOST_RESAMPLED_RANKS = 400


class Tallies:
    """Weighted sums for each case, from which every measure follows for any resampling of the cases.

    A measure takes `times`, (resamples, cases): how often each case is counted. It is NaN where it has no value.

    Args:
        probabilities: (rows, classes).
        cases: Each row's, numbered from 0.
    """

    def __init__(self, truth: Numbers, probabilities: Numbers, weights: Numbers, cases: Numbers) -> None:
        self._truth, self._probabilities, self._weights, self._cases = truth, probabilities, weights, cases
        self.case_count, self.class_count = int(cases.max()) + 1, probabilities.shape[1]
        self._predicted, self._confidence = probabilities.argmax(axis=1), probabilities.max(axis=1)
        self._is_right = self._predicted == truth
        self._bins = np.minimum(self._confidence * BINS, BINS - 1).astype(int)
        self.actual = self._by_case(truth, self.class_count)
        self.called = self._by_case(self._predicted, self.class_count)
        self.right = self._by_case(truth, self.class_count, self._is_right)
        self.totals = self.actual.sum(axis=1)
        self.once = np.ones((1, self.case_count))

    def confusion(self) -> Numbers:
        """(true, predicted): the number of rows, whatever their weights."""
        count = self.class_count
        return np.bincount(self._truth * count + self._predicted, minlength=count**2).reshape(count, count)

    def accuracy(self, times: Numbers) -> Numbers:
        return _ratio(times @ self.right.sum(axis=1), times @ self.totals)

    def recall(self, times: Numbers) -> Numbers:
        return _ratio(times @ self.right, times @ self.actual)

    def precision(self, times: Numbers) -> Numbers:
        return _ratio(times @ self.right, times @ self.called)

    def balanced_accuracy(self, times: Numbers) -> Numbers:
        return self._over_classes(self.recall(times), self.recall(self.once))

    def f1(self, times: Numbers) -> Numbers:
        each, own = (_ratio(2 * t @ self.right, t @ (self.actual + self.called)) for t in (times, self.once))
        return self._over_classes(each, own)

    def kappa(self, times: Numbers, order: Sequence[int] = ()) -> Numbers:
        """Cohen's; quadratic among the classes of `order`. A confusion with any other class is as bad as the worst."""
        penalties, steps = 1 - np.eye(self.class_count), np.linspace(0, 1, len(order))
        penalties[np.ix_(order, order)] = np.subtract.outer(steps, steps) ** 2
        by_chance = ((times @ self.actual) @ penalties * (times @ self.called)).sum(axis=1) / (times @ self.totals)
        return 1 - _ratio(times @ self._sums(penalties[self._truth, self._predicted]), by_chance)

    def class_auc(self, times: Numbers) -> Numbers:
        """The chance that a row of the class outranks another, with a tie counting half."""
        found = np.full((len(times), self.class_count), np.nan)
        for target in np.unique(self._truth):
            ranks = np.unique(self._probabilities[:, target], return_inverse=True)[1]
            is_own = self._truth == target
            # Scores between which no row of the class lies need not be told apart.
            steps = np.unique(ranks[is_own])
            ranks = np.searchsorted(steps, ranks, "left") + np.searchsorted(steps, ranks, "right")
            if len(times) > 1:
                ranks = ranks * min(_MOST_RESAMPLED_RANKS, ranks.max() + 1) // (ranks.max() + 1)
                counts, (own, others) = (
                    times,
                    (self._by_case(ranks, ranks.max() + 1, side) for side in (is_own, ~is_own)),
                )
            else:
                weights = self._weights * times[0, self._cases]
                counts, (own, others) = (
                    np.ones((1, 1)),
                    (np.bincount(ranks, weights * side)[None] for side in (is_own, ~is_own)),
                )
            beaten = others.cumsum(axis=1) - others / 2
            wins = (np.linalg.multi_dot([counts, own, beaten.T]) * counts).sum(axis=1)
            found[:, target] = _ratio(wins, (counts @ own.sum(axis=1)) * (counts @ others.sum(axis=1)))
        return found

    def auc(self, times: Numbers) -> Numbers:
        return self._over_classes(self.class_auc(times), self.class_auc(self.once))

    def brier(self, times: Numbers) -> Numbers:
        """Half the squared distance from the probabilities to the truth, which runs from 0 to 1."""
        p = self._probabilities.astype(np.float64)
        errors = ((p**2).sum(axis=1) + 1) / 2 - p[np.arange(len(p)), self._truth]
        return _ratio(times @ self._sums(errors), times @ self.totals)

    def calibration_gaps(self, times: Numbers) -> Numbers:
        """(resamples, bins of confidence): accuracy less confidence, times the bin's share."""
        gaps = self._by_case(self._bins, BINS, self._is_right - self._confidence)
        return _ratio(times @ gaps, (times @ self.totals)[:, None])

    def calibration_error(self, times: Numbers) -> Numbers:
        return np.asarray(np.abs(self.calibration_gaps(times)).sum(axis=1))

    def reliability(self) -> list[tuple[float, float, int]]:
        """For each bin of confidence that has rows: the mean confidence, the accuracy, and how many."""
        weights, sure, right = (
            self._by_case(self._bins, BINS, v).sum(axis=0) for v in (1, self._confidence, self._is_right)
        )
        counts = np.bincount(self._bins, minlength=BINS)
        return [
            (float(sure[i] / weights[i]), float(right[i] / weights[i]), int(counts[i])) for i in np.flatnonzero(counts)
        ]

    def _over_classes(self, resampled: Numbers, own: Numbers) -> Numbers:
        """A class that a resample happens to lack keeps its own value, or the mean would be of other classes."""
        return np.asarray(np.where(np.isnan(resampled), own, resampled)[:, self.actual.any(axis=0)].mean(axis=1))

    def _sums(self, values: Numbers) -> Numbers:
        return np.bincount(self._cases, self._weights * values, self.case_count)

    def _by_case(self, columns: Numbers, count: int, values: Numbers | float = 1) -> Numbers:
        sums = np.bincount(self._cases * count + columns, self._weights * values, self.case_count * count)
        return sums.reshape(self.case_count, count)


def _ratio(above: Numbers, below: Numbers) -> Numbers:
    return np.asarray(np.divide(above, below, out=np.full(above.shape, np.nan), where=below > 0))
