"""The geometry of many nuclei at once."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike, NDArray


@dataclass(frozen=True)
class Outlines:
    """Attributes:
    centres: (nuclei, 2)
    vertices: (vertices, 2), of one nucleus after another.
    sizes: (nuclei,): how many vertices each has, which is 0 for a point.
    """

    centres: NDArray[np.float64]
    vertices: NDArray[np.float64]
    sizes: NDArray[np.int64]

    @classmethod
    def of(cls, nuclei: pa.Table, origin: ArrayLike = 0, scale: ArrayLike = 1) -> "Outlines":
        """Measured from `origin`, and then scaled."""
        centres = np.column_stack([nuclei["x"].to_numpy(), nuclei["y"].to_numpy()])
        vertices = pc.list_flatten(nuclei["outline"]).to_numpy().reshape(-1, 2)
        sizes = pc.list_value_length(nuclei["outline"]).to_numpy().astype(np.int64) // 2
        centres, vertices = (np.subtract(each, origin, dtype=float) * np.asarray(scale) for each in (centres, vertices))
        return cls(centres, vertices, sizes)

    @property
    def starts(self) -> NDArray[np.int64]:
        return np.cumsum(self.sizes) - self.sizes

    def areas(self) -> NDArray[np.float64]:
        """Positive for an outline that runs clockwise as it is seen, with y downwards."""
        is_outline, following = self.sizes > 0, np.arange(1, len(self.vertices) + 1)
        following[(self.starts + self.sizes - 1)[is_outline]] = self.starts[is_outline]
        x, y = (self.vertices - np.repeat(self.centres, self.sizes, axis=0)).T
        areas = np.zeros(len(self.sizes))
        areas[is_outline] = np.add.reduceat(x * y[following] - y * x[following], self.starts[is_outline]) / 2
        return areas

    def corners(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The top left and the bottom right of each, both (nuclei, 2)."""
        low, high, is_outline = self.centres.copy(), self.centres.copy(), self.sizes > 0
        low[is_outline] = np.minimum.reduceat(self.vertices, self.starts[is_outline])
        high[is_outline] = np.maximum.reduceat(self.vertices, self.starts[is_outline])
        return low, high

    def closed(self) -> "Outlines":
        """With each first vertex repeated at the end."""
        is_outline = self.sizes > 0
        starts, ends = self.starts[is_outline], (self.starts + self.sizes)[is_outline]
        return Outlines(self.centres, np.insert(self.vertices, ends, self.vertices[starts], 0), self.sizes + is_outline)

    def clockwise(self) -> list[NDArray[np.float32]]:
        """Each one's vertices, the first not repeated; or for a point, its centre."""
        vertices, centres = self.vertices.astype(np.float32), self.centres.astype(np.float32)[:, None]
        ends, is_outline = self.starts + self.sizes, self.sizes > 0
        ends[is_outline] -= (vertices[self.starts[is_outline]] == vertices[ends[is_outline] - 1]).all(axis=1)
        spans = zip(self.starts.tolist(), ends.tolist(), np.where(self.areas() < 0, -1, 1).tolist(), strict=True)
        return [vertices[a:b][::step] if b - a > 2 else centres[row] for row, (a, b, step) in enumerate(spans)]
