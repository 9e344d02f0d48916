"""Outlines as distances along fixed rays (Schmidt et al., Cell Detection with Star-convex Polygons, 2018)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from histoloop_server.arrays import Floats, Integers, Mask

RAYS = 24
_ANGLES = np.arange(RAYS) * 2 * np.pi / RAYS
DIRECTIONS = np.stack([np.cos(_ANGLES), np.sin(_ANGLES)], axis=1).astype(np.float32)
_LEAST_RADIUS_PX = 0.5


@dataclass(frozen=True)
class Stars:
    """What a detector takes for nuclei.

    Attributes:
        centres: (n, 2).
        rings: (n, RAYS, 2): their outlines.
        presence: (n,).
        probabilities: (n, classes).
    """

    centres: Floats
    rings: Floats
    presence: Floats
    probabilities: Floats

    @classmethod
    def joined(cls, parts: Sequence["Stars"]) -> "Stars":
        return cls(*(np.concatenate(column) for column in zip(*(vars(part).values() for part in parts), strict=True)))

    def __getitem__(self, rows: Mask | Integers) -> "Stars":
        return Stars(*(column[rows] for column in vars(self).values()))


def rings(origins: Floats, radii: Floats) -> Floats:
    """(n, 2) and (n, RAYS) to (n, RAYS, 2)."""
    return origins[:, None] + radii[..., None] * DIRECTIONS


def following(sizes: Integers) -> Integers:
    """For each vertex of outlines that lie end to end, the next one around its own."""
    ends = np.cumsum(sizes)
    after = np.arange(1, sizes.sum() + 1)
    after[ends - 1] = ends - sizes
    return after


def reach(origins: Floats, vertices: Floats, sizes: Integers) -> Floats:
    """(n, RAYS): how far each ray goes to its last crossing of the outline, which may cross itself."""
    if not len(sizes):
        return np.empty((0, RAYS), np.float32)
    relative, after = vertices - np.repeat(origins, sizes, axis=0), following(sizes)
    along, beside = DIRECTIONS @ relative.T, np.roll(DIRECTIONS, -RAYS // 4, axis=0) @ relative.T
    crosses = (beside > 0) != (beside[:, after] > 0)
    share = beside / np.where(crosses, beside - beside[:, after], 1)
    distances = np.where(crosses, along + share * (along[:, after] - along), 0)
    return np.asarray(np.maximum.reduceat(distances, np.cumsum(sizes) - sizes, axis=1).T.clip(_LEAST_RADIUS_PX))


def remoteness(across: Floats, down: Floats, radii: Floats) -> Floats:
    """Of offsets from stars' origins, (n, points) each: 0 at the origin and 1 on the outline."""
    position = np.arctan2(down, across) * (RAYS / (2 * np.pi))
    before = np.floor(position)
    rows, rays = np.arange(len(radii))[:, None], before.astype(np.int64)
    first, second = radii[rows, rays], radii[rows, rays + 1]
    return np.asarray(np.hypot(across, down) / (first + (position - before) * (second - first)))
