"""Doyle's committee: label the patches on which ten decision trees do not clearly agree."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from histoloop_server.arrays import Floats, Integers
from histoloop_server.options import ranged
from histoloop_server.orchestrator.strategies.random import RandomAtFirst
from histoloop_server.orchestrator.strategies.strategy import Evidence, Round, top


@dataclass(frozen=True)
class Committee(RandomAtFirst):
    """Attributes:
    normal_class: The name of the class of healthy tissue, if there is one. It may take more votes than the others.
    control: Label the patches on which the trees do agree, as the study's control arm does.
    """

    head: ClassVar[str] = "trees"
    learners: ClassVar[tuple[str, ...]] = ("frozen",)

    trees: int = ranged(10, 2, 200)
    normal_class: str = ""
    control: bool = False

    def head_options(self) -> dict[str, float]:
        return {"trees": self.trees}

    def choose(self, round_: Round, rows: Integers, count: int) -> Integers:
        rows = round_.rng.permutation(rows)
        return rows[top(self.score(round_, rows), count)]

    def score(self, evidence: Evidence, rows: Integers) -> Floats:
        normal = [name == self.normal_class for name in evidence.class_names]
        over = excess(evidence.scores(rows, ["votes"])["votes"], np.array(normal), self.trees)
        return np.minimum(over, 1) if self.control else -over


def excess(votes: Floats, is_normal: Integers, trees: int) -> Floats:
    """How far the best-supported class is past its limit. A patch is informative where that is zero.

    With ten trees and two classes, that is where 2 to 6 vote for the one that is not normal.
    """
    limits = np.where(is_normal, 4 * trees // 5, 3 * trees // 5)
    return np.asarray(np.maximum(0, (votes - limits).max(axis=1)))
