"""One nucleus."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from histoloop.errors import InvalidInput

Point = tuple[float, float]
MOST_VERTICES = 2_000


@dataclass(frozen=True, slots=True)
class Nucleus:
    """Coordinates are level-0 pixels of its image.

    Attributes:
        x: With `y`, its centre. It belongs to the field that holds that.
        outline: Empty for a point. The first vertex is not repeated.
        confidence: The detector's, that it is a nucleus of that class. None once a person has changed it.
        id: Unique in its field. 0 until it is in one.
    """

    label: str
    x: float
    y: float
    outline: tuple[Point, ...] = ()
    confidence: float | None = None
    id: int = 0

    @classmethod
    def outlined(cls, label: str, outline: Iterable[Sequence[float]]) -> "Nucleus":
        """With its centre where the outline's is."""
        import numpy as np

        ring = [(float(x), float(y)) for x, y in outline]
        if len(set(ring)) < 3:
            raise InvalidInput(f"An outline has {len(set(ring))} different vertices. Give three or more, or a point.")
        ring = ring[:-1] if ring[0] == ring[-1] else ring
        points = np.array(ring) - ring[0]
        after = np.roll(points, -1, axis=0)
        areas = points[:, 0] * after[:, 1] - points[:, 1] * after[:, 0]
        # The lobes of an outline that crosses itself cancel, and could put its centroid anywhere.
        is_plain = abs(areas.sum()) > np.abs(areas).sum() / 3
        x, y = (areas @ (points + after) / (3 * areas.sum()) if is_plain else points.mean(axis=0)) + ring[0]
        return cls(label, float(x), float(y), tuple(ring))
