"""Which of an image's fields get which nuclei, and whether they are then complete."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from histoloop.cells.nucleus import Nucleus
from histoloop.exchange.results import rectangles_of
from histoloop.records import ImageInfo

OFF_TISSUE = "nuclei lie where the pool has no field"
UNMAPPED = "nuclei are of a class that was left out"
REPEATED = "nuclei were there twice, and are kept once"

# Scaling a picture's corners back to its field rounds them.
_SLACK_PX = 0.5
_NEARLY_ALL = 0.95


@dataclass
class Marked:
    """All that the files have for one image. A nucleus whose class is left out has an empty label."""

    image: ImageInfo
    nuclei: list[Nucleus] = field(default_factory=list)
    areas: list[tuple[str, BaseGeometry]] = field(default_factory=list)
    regions: list[BaseGeometry] = field(default_factory=list)
    has_lines: bool = False

    @property
    def is_whole(self) -> bool:
        """A small image is taken to be marked throughout, unless the files set a part of it off."""
        if self.areas or self.image.mpp:
            return False
        share = shapely.union_all(self.regions).area / (self.image.width * self.image.height)
        return not self.regions or share >= _NEARLY_ALL


@dataclass(frozen=True)
class Filled:
    """`is_marked_throughout` is the files' word, and `has_gaps` is that some of its nuclei were left out."""

    nuclei: list[Nucleus]
    is_marked_throughout: bool
    has_gaps: bool


def fill(marked: Marked, ids: Sequence[str], skipped: Counter[str]) -> dict[str, Filled]:
    """By field id. Adds what it leaves out to `skipped`."""
    rectangles, (x, y, width, height) = rectangles_of(ids), marked.image.bounds
    boxes = np.asarray(shapely.box(*rectangles[:, :2].T, *(rectangles[:, :2] + rectangles[:, 2:]).T))
    centres = shapely.points(np.reshape([(each.x, each.y) for each in marked.nuclei], (-1, 2)))
    rows, holders = shapely.STRtree(boxes).query(centres, "intersects")
    # A centre on an edge belongs to the field that begins there, which this order puts last.
    order = np.argsort(rectangles[holders, :2].sum(axis=1))
    holder_of = dict(zip(rows[order].tolist(), holders[order].tolist(), strict=True))
    skipped[OFF_TISSUE] += len(marked.nuclei) - len(holder_of)

    scanned = shapely.intersection(boxes, shapely.box(x, y, x + width, y + height))

    def within(*states: str) -> set[int]:
        area = shapely.union_all([each for state, each in marked.areas if state in states]).buffer(_SLACK_PX)
        shapely.prepare(area)
        return set(np.flatnonzero(shapely.covers(area, scanned)).tolist())

    complete = set(range(len(ids))) if marked.is_whole else within("complete")
    held: dict[int, list[Nucleus]] = {position: [] for position in complete | within("complete", "draft")}
    for row, position in sorted(holder_of.items()):
        held.setdefault(position, []).append(marked.nuclei[row])
    found = {}
    for position, own in sorted(held.items()):
        named = [each for each in own if each.label]
        once = {(each.label, round(each.x, 1), round(each.y, 1)): each for each in named}
        skipped.update({UNMAPPED: len(own) - len(named), REPEATED: len(named) - len(once)})
        numbered = [replace(each, id=number) for number, each in enumerate(once.values(), 1)]
        found[ids[position]] = Filled(numbered, position in complete, len(named) < len(own))
    return found
