"""Covers a slide with overlapping tiles, and counts a nucleus at a seam once.

Each tile has a core, and a margin that gives the nuclei at the core's edge their surroundings. Two tiles may place one
nucleus on either side of their seam, so each reports a little past its core, and pairs are then settled.
"""

import math
from dataclasses import dataclass

import numpy as np

from histoloop_server.arrays import Floats, Integers, Mask
from histoloop_server.image_file import ImageFile
from histoloop_server.nuclei import Nuclei

TILE_PX = 1024
_MARGIN_UM = 16
_STRIDE_PX = 32
# How far apart two tiles may place one nucleus. Neighbouring nuclei are further apart.
_SLACK_UM = 2
_LEAST_SLACK_PX = 3


@dataclass(frozen=True)
class Tiling:
    """In level-0 pixels.

    Attributes:
        cores: (tiles, 4): x, y, width and height, row by row. They do not overlap.
        margin: With `slack`, across and down.
    """

    cores: Integers
    margin: Integers
    slack: Floats

    @classmethod
    def of(cls, file: ImageFile, mpp: float, patches: Integers | None = None) -> "Tiling":
        """Of the scanned part; or only as far as needed to cover some `patches`."""
        margin_px = _STRIDE_PX * min(4, math.ceil(_MARGIN_UM / mpp / _STRIDE_PX))
        scale = mpp / np.array([file.mpp_x, file.mpp_y])
        margin = np.round(margin_px * scale).astype(np.int64)
        size = np.round(TILE_PX * scale).astype(np.int64) - 2 * margin
        origin, extent = np.array([[file.bounds_x, file.bounds_y], [file.bounds_width, file.bounds_height]])
        is_wanted = np.full(-(-extent // size)[::-1], patches is None)
        for patch in () if patches is None else patches:
            (left, top), (right, bottom) = (patch[:2] - origin) // size, (patch[:2] + patch[2:] - 1 - origin) // size
            is_wanted[top : bottom + 1, left : right + 1] = True
        corners = origin + np.argwhere(is_wanted)[:, ::-1] * size
        slack = max(_LEAST_SLACK_PX, _SLACK_UM / mpp) * scale
        return cls(np.hstack([corners, np.broadcast_to(size, corners.shape)]), margin, slack)

    def tiles(self, numbers: slice) -> Integers:
        return np.asarray(self.cores[numbers] + [*-self.margin, *2 * self.margin], np.int32)

    def placed(self, number: int, found: Nuclei) -> Nuclei:
        """From the pixels of a tile's picture to the slide's, without those that are surely a neighbour's."""
        (tile,) = self.tiles(slice(number, number + 1))
        nuclei = found.moved(tile[2:] / TILE_PX, tile[:2])
        return nuclei.where(self.depths(np.full(len(nuclei), number), nuclei.centres) > -1)

    def depths(self, numbers: Integers, centres: Floats) -> Floats:
        """How far inside those tiles' cores they are, in slacks."""
        inside = centres - self.cores[numbers, :2]
        return np.asarray((np.minimum(inside, self.cores[numbers, 2:] - inside) / self.slack).min(axis=1))

    def is_at_seam(self, numbers: Integers, centres: Floats) -> Mask:
        return self.depths(numbers, centres) < 2

    def repeats(self, numbers: Integers, centres: Floats) -> Mask:
        """Of the nuclei at seams: those that another tile has too, deeper in its core."""
        from scipy.spatial import KDTree

        points, depths = centres / self.slack, self.depths(numbers, centres)
        pairs = KDTree(points).query_pairs(1, output_type="ndarray")
        pairs = pairs[numbers[pairs[:, 0]] != numbers[pairs[:, 1]]]
        pairs = pairs[np.argsort(np.linalg.norm(points[pairs[:, 0]] - points[pairs[:, 1]], axis=1), kind="stable")]
        is_repeat, paired = np.zeros(len(points), bool), set[tuple[int, int]]()
        for one, other in pairs.tolist():
            # A nucleus has at most one twin in each other tile.
            if paired.isdisjoint(claims := {(one, int(numbers[other])), (other, int(numbers[one]))}):
                paired |= claims
                is_repeat[other if depths[one] >= depths[other] else one] = True
        return is_repeat
