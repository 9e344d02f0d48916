"""Nuclei as arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from histoloop_server.arrays import Floats, Integers, Mask, Pixels


@dataclass(frozen=True)
class Nuclei:
    """Coordinates are x and y, with the first pixel covering 0 to 1.

    Attributes:
        centres: (n, 2).
        classes: (n,): positions among the project's classes.
        sizes: (n,): the vertices of each one's outline, which a point lacks.
        vertices: (sum of sizes, 2). An outline does not repeat its first.
        presence: (n,): how sure a detector is that it is a nucleus. 1 for a person's.
        probabilities: (n, classes), adding up to 1. A person's have no columns.
    """

    centres: Floats
    classes: Integers
    sizes: Integers
    vertices: Floats
    presence: Floats
    probabilities: Floats

    @classmethod
    def drawn(cls, centres: ArrayLike, classes: ArrayLike, outlines: Sequence[ArrayLike]) -> "Nuclei":
        rings = [np.asarray(outline, np.float32).reshape(-1, 2) for outline in outlines]
        return cls(
            np.asarray(centres, np.float32).reshape(-1, 2),
            np.asarray(classes, np.int64),
            np.array([len(ring) for ring in rings], np.int64),
            np.concatenate([np.empty((0, 2), np.float32), *rings]),
            np.ones(len(rings), np.float32),
            np.empty((len(rings), 0), np.float32),
        )

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> "Nuclei":
        return cls(**{name: arrays[name] for name in cls.__dataclass_fields__})

    @classmethod
    def joined(cls, parts: Sequence["Nuclei"]) -> "Nuclei":
        """Of at least one part."""
        return cls(*(np.concatenate(column) for column in zip(*(vars(part).values() for part in parts), strict=True)))

    def __len__(self) -> int:
        return len(self.classes)

    def where(self, is_kept: Mask) -> "Nuclei":
        by_nucleus = {name: array[is_kept] for name, array in vars(self).items() if name != "vertices"}
        return Nuclei(vertices=self.vertices[np.repeat(is_kept, self.sizes)], **by_nucleus)

    def confidences(self) -> Floats:
        """A detector's, that each is a nucleus of its class."""
        return self.presence * self.probabilities[np.arange(len(self)), self.classes]

    def outlines(self) -> list[Floats]:
        """Each (vertices, 2)."""
        return np.split(self.vertices, np.cumsum(self.sizes))[:-1]

    def moved(self, scale: ArrayLike, shift: ArrayLike) -> "Nuclei":
        """Scaled first."""
        centres, vertices = (
            np.add(np.multiply(points, scale), shift).astype(np.float32) for points in (self.centres, self.vertices)
        )
        return replace(self, centres=centres, vertices=vertices)


@dataclass(frozen=True)
class Field:
    """A picture, (height, width, 3), and every nucleus whose centre is in it."""

    pixels: Pixels
    nuclei: Nuclei
