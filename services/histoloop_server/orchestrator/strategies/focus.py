"""The default: cover the pool, weighted towards what is uncertain or rare, and away from artifacts."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from histoloop_server.arrays import Floats, Integers
from histoloop_server.options import ranged
from histoloop_server.orchestrator.strategies.strategy import (
    SHORTLIST,
    Evidence,
    Round,
    Strategy,
    knows_two_classes,
    shortlist,
    top,
)

_REJECTED_ABOVE = 0.3
# A few rejected patches are offered all the same, or a class mistaken for artifacts would stay lost.
_CHECKED_SHARE = 0.01


@dataclass(frozen=True)
class Focus(Strategy):
    learners: ClassVar[tuple[str, ...]] = ("frozen",)

    shortlist: int = ranged(SHORTLIST, 10_000, 200_000)

    def select(self, round_: Round, count: int) -> Integers:
        rows = shortlist(round_, self.shortlist)
        weights = self.score(round_, rows)
        rejected = round_.scores(rows, ["artifact"])["artifact"] > _REJECTED_ABOVE
        checks = min(round_.rng.binomial(count, _CHECKED_SHARE), int(rejected.sum()))
        picks = round_.cover(rows[~rejected], weights[~rejected], count - checks)
        doubtful = rows[rejected][top(weights[rejected], count - len(picks))]
        return np.concatenate([picks, doubtful])

    def score(self, evidence: Evidence, rows: Integers) -> Floats:
        """u = (1 − p_artifact)² · (1 − the gap between the two likeliest classes) · Σ_c p_c / √n_c"""
        clean: Floats = (1 - evidence.scores(rows, ["artifact"])["artifact"]) ** 2
        if not knows_two_classes(evidence):
            return clean
        scores = evidence.scores(rows, ["margin", "probabilities"])
        rarity = scores["probabilities"] @ np.maximum(evidence.class_counts, 1) ** -0.5
        return np.asarray(clean * scores["margin"] * rarity)
