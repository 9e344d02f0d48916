"""The score from which a patient is called positive."""

import math

import numpy as np

from histoloop.cells.rates import Rates
from histoloop_server.arrays import Floats, Mask


def threshold_for(sensitivity: float, scores: Floats, is_positive: Mask) -> float:
    """Catches at least that share of these positives, with as few of these negatives as can be.

    It lies halfway down to the next negative, which costs no specificity here and leaves room for new patients.
    """
    positives, negatives = np.sort(scores[is_positive]), scores[~is_positive]
    # Rounded, since 0.07 * 100 is a little more than 7.
    lowest_caught = positives[-max(1, math.ceil(round(sensitivity * len(positives), 9)))]
    next_negative = negatives[negatives < lowest_caught].max(initial=0)
    return float((lowest_caught + next_negative) / 2)


def rates_of(is_called: Mask, is_positive: Mask) -> Rates:
    return Rates(
        true_positives=int((is_called & is_positive).sum()),
        false_positives=int((is_called & ~is_positive).sum()),
        false_negatives=int((~is_called & is_positive).sum()),
        true_negatives=int((~is_called & ~is_positive).sum()),
    )
