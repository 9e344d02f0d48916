"""From a file's shapes to nuclei that a field can hold."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from histoloop.cells.nucleus import MOST_VERTICES, Nucleus
from histoloop.exchange.annotations.drawing import Shape
from histoloop.exchange.nuclei.marks import REGION, STATES
from histoloop.records import ImageInfo

LINES = "lines and outlines without area are no nuclei"
REGIONS = "outlines were taken for regions, being larger than a field or drawn round nuclei"
OUTSIDE = "shapes lie outside their image"

# Nuclei overlap, but none lies over the centres of this many much smaller ones.
_HELD_BY_A_REGION, _MUCH_SMALLER = 3, 1 / 8
# Far enough from a field's edge to stay inside as a 32-bit number.
_INSIDE_PX = 0.05
# People mark a nucleus that the image cuts where its centre would be.
_PAST_THE_EDGE_PX = 3


@dataclass(frozen=True)
class Fitted:
    """Attributes:
    nuclei: As yet without labels, each with what its class may be called.
    areas: What the file says are fields, each with its state.
    regions: What was drawn round nuclei.
    """

    nuclei: list[tuple[Sequence[str], Nucleus]]
    areas: list[tuple[str, BaseGeometry]]
    regions: list[BaseGeometry]
    skipped: Counter[str]


def fit(shapes: Sequence[Shape], image: ImageInfo) -> Fitted:
    """The shapes are in level-0 pixels."""
    areas = [(STATES[each.names[0]], each.geometry) for each in shapes if each.names and each.names[0] in STATES]
    others = [each for each in shapes if not (each.names and each.names[0] in STATES)]
    found, whole = Fitted([], areas, [], Counter()), shapely.box(0, 0, image.width, image.height)
    fields = shapely.STRtree([area for _, area in areas])
    for shape, is_region in zip(others, _regions(others), strict=True):
        geometry = shape.geometry
        if not (geometry.area or geometry.geom_type == "Point"):
            found.skipped[LINES] += 1
            continue
        # What a field has held comes back as it was.
        if geometry.area and not areas and not whole.covers(geometry):
            geometry = geometry.intersection(whole)
        if shape.geometry.area and not geometry.area:
            found.skipped[OUTSIDE] += 1
            continue
        nucleus = _nucleus(shape, geometry)
        if is_region or REGION in shape.names or _is_too_large(nucleus, image):
            found.skipped[REGIONS] += 1
            found.regions.append(geometry)
            continue
        nucleus = _drawn_in(nucleus, geometry, fields)
        x, y = min(max(nucleus.x, 0), image.width - _INSIDE_PX), min(max(nucleus.y, 0), image.height - _INSIDE_PX)
        if max(abs(nucleus.x - x), abs(nucleus.y - y)) <= _PAST_THE_EDGE_PX:
            found.nuclei.append((shape.names, replace(nucleus, x=x, y=y)))
        else:
            found.skipped[OUTSIDE] += 1
    return found


def _regions(shapes: Sequence[Shape]) -> list[bool]:
    geometries = np.array([each.geometry for each in shapes], object)
    outer, inner = shapely.STRtree(shapely.centroid(geometries)).query(geometries, "contains")
    sizes = shapely.area(geometries)
    held = np.bincount(outer[sizes[inner] < _MUCH_SMALLER * sizes[outer]], minlength=len(shapes))
    return list(held >= _HELD_BY_A_REGION)


def _nucleus(shape: Shape, geometry: BaseGeometry) -> Nucleus:
    if geometry.area:
        # Where an outline crosses itself, the other lobes are nearly always slips of the hand.
        ring = shapely.get_exterior_ring(max(shapely.get_parts(shapely.get_parts(geometry)), key=shapely.area))
        tolerance_px = 0.02
        while shapely.get_num_coordinates(ring) > MOST_VERTICES + 1:
            ring, tolerance_px = shapely.simplify(ring, tolerance_px), 2 * tolerance_px
        nucleus = Nucleus.outlined("", shapely.get_coordinates(ring).tolist())
    else:
        nucleus = Nucleus("", *geometry.bounds[:2])
    x, y = shape.centre or (nucleus.x, nucleus.y)
    is_share = shape.confidence is not None and 0 <= shape.confidence <= 1
    return replace(nucleus, x=x, y=y, confidence=shape.confidence if is_share else None)


def _is_too_large(nucleus: Nucleus, image: ImageInfo) -> bool:
    field = (image.patch_width, image.patch_height) if image.mpp else (image.width, image.height)
    return bool(nucleus.outline) and bool((np.ptp([*nucleus.outline, (nucleus.x, nucleus.y)], axis=0) >= field).any())


def _drawn_in(nucleus: Nucleus, geometry: BaseGeometry, fields: shapely.STRtree) -> Nucleus:
    """A detector's centre is not quite its outline's, so one at a field's edge can come back just outside."""
    if not len(fields.geometries):
        return nucleus
    centre = shapely.Point(nucleus.x, nucleus.y)
    nearest: BaseGeometry = fields.geometries.item(fields.nearest(centre))
    left, top, right, bottom = nearest.bounds
    is_inside = left <= nucleus.x < right and top <= nucleus.y < bottom
    if is_inside or nearest.distance(centre) > np.sqrt(geometry.area) / 4 + _INSIDE_PX:
        return nucleus
    x, y = np.clip((nucleus.x, nucleus.y), (left, top), (right - _INSIDE_PX, bottom - _INSIDE_PX)).tolist()
    return replace(nucleus, x=x, y=y)
