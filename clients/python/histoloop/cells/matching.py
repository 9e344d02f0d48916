"""Which found nucleus is which true one."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import shapely
from numpy.typing import NDArray

from histoloop.cells.nucleus import Nucleus

LEAST_IOU = 0.5


class Pair(NamedTuple):
    found: int
    true: int


def candidates(truth: Sequence[Nucleus], found: Sequence[Nucleus], radius_px: float) -> list[Pair]:
    """The pairs that may be the same nucleus: the most confident found one first, and its closest true one first.

    Two outlines must overlap by `LEAST_IOU`. If either is a point, the centres must be within the radius.
    """
    if not (truth and found):
        return []
    (true_centres, true_shapes), (centres, shapes) = _geometry(truth), _geometry(found)
    rows, columns = shapely.STRtree(true_shapes).query(shapes, "dwithin", radius_px)
    are_outlines = (shapely.area(shapes)[rows] > 0) & (shapely.area(true_shapes)[columns] > 0)
    shared = shapely.area(shapely.intersection(shapes[rows], true_shapes[columns]))
    union = shapely.area(shapes)[rows] + shapely.area(true_shapes)[columns] - shared
    nearness = 1 - np.linalg.norm(centres[rows] - true_centres[columns], axis=1) / radius_px / 2
    likeness = np.where(are_outlines, shared / np.maximum(union, 1e-9), nearness)
    order = np.lexsort((-likeness, rows, -confidences(found)[rows]))
    order = order[likeness[order] >= LEAST_IOU]
    return list(map(Pair, rows[order].tolist(), columns[order].tolist()))


def matched(pairs: Sequence[Pair]) -> dict[int, int]:
    """Each found one's true one. Earlier pairs go first, and no nucleus is in two."""
    chosen, taken = dict[int, int](), set[int]()
    for found, true in pairs:
        if found not in chosen and true not in taken:
            chosen[found] = true
            taken.add(true)
    return chosen


def confidences(nuclei: Sequence[Nucleus]) -> NDArray[np.float64]:
    return np.array([1 if each.confidence is None else each.confidence for each in nuclei], np.float64)


def _geometry(nuclei: Sequence[Nucleus]) -> tuple[NDArray[np.float64], NDArray[Any]]:
    shapes = [shapely.Polygon(each.outline) if each.outline else shapely.Point(each.x, each.y) for each in nuclei]
    return np.array([(each.x, each.y) for each in nuclei]), np.asarray(shapely.make_valid(shapes, method="structure"))
