"""O-MedAL (Smailagic et al., 2020): of the most uncertain, those farthest from the labelled centroid."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from histoloop_server.arrays import Integers, Mask
from histoloop_server.orchestrator.strategies.entropy import Entropy
from histoloop_server.orchestrator.strategies.strategy import Round

_SHORTLIST_PER_PICK = 2.5
_REHEARSED_SHARE = 0.875


@dataclass(frozen=True)
class OMedal(Entropy):
    continues: ClassVar[bool] = True

    def choose(self, round_: Round, rows: Integers, count: int) -> Integers:
        rows = super().choose(round_, rows, math.ceil(_SHORTLIST_PER_PICK * count))
        vectors, labelled = round_.vectors(rows, "unit"), round_.vectors(round_.chosen, "unit")
        total, picks = labelled.sum(axis=0), list[int]()
        for size in range(len(labelled), len(labelled) + count):
            distances = np.linalg.norm(vectors - total / max(1, size), axis=1)
            distances[picks] = -1
            picks.append(int(distances.argmax()))
            total = total + vectors[picks[-1]]
        return rows[picks]

    def rehearsed(self, misclassified: Mask, rng: np.random.Generator) -> Mask:
        return rng.permutation(len(misclassified)) < round(_REHEARSED_SHARE * len(misclassified))
