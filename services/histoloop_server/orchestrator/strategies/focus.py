"""The default: cover the pool, weighted towards what is uncertain or rare, and away from artifacts."""

from dataclasses import dataclass

import numpy as np

from histoloop_server.arrays import Floats, Integers
from histoloop_server.orchestrator.strategies.strategy import (
    Round,
    Strategy,
    knows_two_classes,
    shortlist,
    top,
)

_REJECTED_ABOVE = 0.3
# A few rejected patches are offered all the same, or a class mistaken for artifacts would stay lost.
_CHECKED_SHARE = 0.025


@dataclass(frozen=True)
class Focus(Strategy):
    def select(self, round_: Round, count: int) -> Integers:
        rows = shortlist(round_)
        artifact = round_.scores(rows, ["artifact"])["artifact"]
        weights = usefulness(round_, rows) * (1 - artifact) ** 2
        rejected = artifact > _REJECTED_ABOVE
        checks = min(round_.rng.binomial(count, _CHECKED_SHARE), int(rejected.sum()))
        picks = round_.cover(rows[~rejected], weights[~rejected], count - checks)
        doubtful = rows[rejected][top(weights[rejected], count - len(picks))]
        return np.concatenate([picks, doubtful])


def usefulness(round_: Round, rows: Integers) -> Floats:
    """(1 − the gap between the two likeliest classes) · Σ_c p_c / √n_c"""
    if not knows_two_classes(round_):
        return np.ones(len(rows))
    scores = round_.scores(rows, ["margin", "probabilities"])
    return np.asarray(scores["margin"] * (scores["probabilities"] @ np.maximum(round_.class_counts, 1) ** -0.5))
