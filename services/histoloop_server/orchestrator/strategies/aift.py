"""AIFT (Zhou et al., 2017): the patches whose augmented views are uncertain, and disagree with each other."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from histoloop_server.arrays import Floats, Integers, Mask
from histoloop_server.options import ranged
from histoloop_server.orchestrator.strategies.entropy import Entropy
from histoloop_server.orchestrator.strategies.strategy import Round, some_of, top

_KEPT_SHARE = 0.25
_LEAST_PROBABILITY = 1e-12


@dataclass(frozen=True)
class Aift(Entropy):
    """Attributes:
    candidates_per_pick: Each passes through the network `views` times, so only a random few are scored.
    """

    continues: ClassVar[bool] = True

    views: int = ranged(12, 4, 256)
    entropy_weight: float = 1.0
    diversity_weight: float = 1.0
    candidates_per_pick: int = ranged(5, 1, 100_000)

    def choose(self, round_: Round, rows: Integers, count: int) -> Integers:
        rows = some_of(rows, self.candidates_per_pick * count, round_.rng)
        return rows[top(self.of_views(round_.views(rows, self.views)), count)]

    def of_views(self, views: Floats) -> Floats:
        """a·Σ_j H(p_j) + b·Σ_{j≠l} Σ_c (p_jc − p_lc)·ln(p_jc/p_lc), from (views, rows, classes).

        Only the views that are surest of a patch's likeliest class count, as the others may have missed what matters.
        """
        rows = np.arange(views.shape[1])
        sureness = views[:, rows, views.mean(axis=0).argmax(axis=1)]
        kept = np.argsort(-sureness, axis=0, kind="stable")[: round(_KEPT_SHARE * len(views))]
        p = np.maximum(views[kept, rows].astype(np.float64), _LEAST_PROBABILITY)
        entropy = -(p * np.log(p)).sum(axis=(0, 2))
        divergence = sum(((one - p) * np.log(one / p)).sum(axis=(0, 2)) for one in p)
        return np.asarray(self.entropy_weight * entropy + self.diversity_weight * divergence)

    def rehearsed(self, misclassified: Mask, rng: np.random.Generator) -> Mask:
        return misclassified
