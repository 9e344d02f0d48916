"""What every kind of annotation file comes to: named shapes in some frame of coordinates."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
import shapely
from numpy.typing import ArrayLike
from shapely import affinity
from shapely.geometry.base import BaseGeometry

from histoloop.records import ImageInfo

# x' = a·x + b·y + e and y' = c·x + d·y + f, as (a, b, c, d, e, f).
Affine = Sequence[float]
RULERS = "rulers and arrows were left out"
_MOST_MASK_EDGES = 500_000


@dataclass(frozen=True)
class Shape:
    """`names` are what its class may be called, likeliest first. There are none if it has no class.

    `centre` is a nucleus's, in level-0 pixels, where the file states it.
    """

    names: tuple[str, ...]
    geometry: BaseGeometry
    annotator: str = ""
    confidence: float | None = None
    centre: tuple[float, float] | None = None


@dataclass(frozen=True)
class Drawing:
    """Attributes:
    frame: Level-0 pixels, from the slide's corner or from its bounds'; or a function that gives the way there.
    slide_hints: What the file says its slide is: a name, an image's id or a DICOM UID.
    skipped: What was left out, by the reason.
    """

    shapes: Sequence[Shape]
    frame: Literal["level 0", "bounds"] | Callable[[ImageInfo], Affine] = "level 0"
    slide_hints: Sequence[str] = ()
    skipped: Mapping[str, int] = field(default_factory=dict)

    def on(self, image: ImageInfo) -> list[Shape]:
        """The shapes in the image's level-0 pixels."""
        if callable(self.frame):
            a, b, c, d, e, f = self.frame(image)
        else:
            a, b, c, d, (e, f) = 1, 0, 0, 1, image.bounds[:2] if self.frame == "bounds" else (0, 0)
        moved = shapely.transform([shape.geometry for shape in self.shapes], lambda xy: xy @ [[a, c], [b, d]] + [e, f])
        return [replace(old, geometry=new) for old, new in zip(self.shapes, moved, strict=True)]


def shapes(names: Iterable[object], geometries: Iterable[BaseGeometry], annotator: str = "") -> list[Shape]:
    cleaned = tuple(dict.fromkeys(filter(None, (str(name).strip() for name in names if name is not None))))
    if re.search("[\ud800-\udfff]", "".join([*cleaned, annotator])):
        raise ValueError("a name holds half of a character")
    return [Shape(cleaned, geometry, annotator) for geometry in geometries if not geometry.is_empty]


def coordinates(points: ArrayLike) -> np.ndarray[tuple[int, int], np.dtype[np.float64]]:
    found = np.array(points, float)
    found = found[:, :2] if found.size else found.reshape(0, 2)
    if not (np.abs(found) < 1e9).all():
        raise ValueError("a coordinate is not a usable number")
    return found


def points(given: ArrayLike) -> list[BaseGeometry]:
    return [shapely.Point(point) for point in coordinates(given)]


def line(given: ArrayLike) -> BaseGeometry:
    found = coordinates(given)
    return shapely.LineString(found) if len(np.unique(found, axis=0)) > 1 else shapely.MultiPoint(found[:1])


def outline(given: ArrayLike, holes: Iterable[ArrayLike] = ()) -> BaseGeometry:
    """All that the outline encloses, however often it crosses itself."""
    found = coordinates(given)
    if len(found) < 3:
        return line(found)
    area: BaseGeometry = shapely.Polygon(found)
    if not area.is_valid:
        area = shapely.make_valid(area, method="structure", keep_collapsed=False)
    if area.is_empty:
        return line(found)
    inner = [outline(hole) for hole in holes]
    return area.difference(shapely.union_all(inner)) if inner else area


def traced(mask: ArrayLike, left: float = 0, top: float = 0) -> BaseGeometry:
    """The set pixels. Joining their edges is quick even if they are speckled, which a union of boxes is not."""
    pixels = np.asarray(mask, bool)
    if not len(rows := np.flatnonzero(pixels.any(axis=1))):
        return shapely.Polygon()
    pixels, corner = pixels[rows[0] : rows[-1] + 1].T, coordinates([(left, top + rows[0])])
    changes = [np.diff(pixels, axis=axis, prepend=False, append=False) for axis in (0, 1)]
    if sum(map(np.count_nonzero, changes)) > _MOST_MASK_EDGES:
        raise ValueError(f"a mask's outline is over {_MOST_MASK_EDGES:,} pixels long")
    edges = [np.argwhere(each)[:, None] + [(0, 0), step] for each, step in zip(changes, [(0, 1), (1, 0)], strict=True)]
    faces = shapely.get_parts(shapely.polygonize(np.asarray(shapely.linestrings(np.concatenate(edges)))))
    x, y = shapely.get_coordinates(shapely.point_on_surface(faces)).astype(int).T
    found = faces[pixels[x, y]]
    return shapely.transform(found[0] if len(found) == 1 else shapely.MultiPolygon(list(found)), lambda xy: xy + corner)


def rectangle(corners: ArrayLike) -> BaseGeometry:
    return outline(shapely.get_coordinates(shapely.MultiPoint(coordinates(corners)).envelope))


def ellipse(centre: ArrayLike, axis: ArrayLike, other_axis: ArrayLike) -> BaseGeometry:
    """The axes are vectors from the centre."""
    (x, y), (a, c), (b, d) = coordinates(np.array([centre, axis, other_axis])).tolist()
    return outline(
        shapely.get_coordinates(affinity.affine_transform(shapely.Point(0, 0).buffer(1), (a, b, c, d, x, y)))
    )
