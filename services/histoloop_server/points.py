"""Patches as heads and strategies see them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from histoloop_server.arrays import Floats, Integers, Mask


@dataclass(frozen=True)
class Points:
    """Attributes:
    unit: (rows, dimensions), of length 1.
    smooth: (rows, dimensions): what heads read. In a frozen encoder's space, each is averaged with its neighbours.
    novelty: (rows,): about 1 for a patch like the pool's, and more for one that lies apart from them.
    """

    unit: Floats
    smooth: Floats
    novelty: Floats

    @classmethod
    def plain(cls, features: Floats) -> "Points":
        """Features that are read as they are."""
        return cls(normalised(features), features, np.ones(len(features), np.float32))

    @classmethod
    def joined(cls, parts: Sequence["Points"]) -> "Points":
        return cls(*(np.concatenate(columns) for columns in zip(*(vars(part).values() for part in parts), strict=True)))

    def __len__(self) -> int:
        return len(self.novelty)

    def __getitem__(self, rows: slice | Integers | Mask) -> "Points":
        return Points(self.unit[rows], self.smooth[rows], self.novelty[rows])


def normalised(vectors: Floats) -> Floats:
    unit: Floats = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
    return unit
