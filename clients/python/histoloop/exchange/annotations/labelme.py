"""LabelMe's JSON, drawn on an image or on a scaled picture of a whole slide."""

import base64
import io
from pathlib import PureWindowsPath
from typing import Any

import numpy as np
import shapely
from PIL import Image
from shapely.geometry.base import BaseGeometry

from histoloop.errors import InvalidInput
from histoloop.exchange.annotations.drawing import (
    Affine,
    Drawing,
    coordinates,
    ellipse,
    line,
    outline,
    points,
    rectangle,
    shapes,
)
from histoloop.exchange.masks import frame_of
from histoloop.records import ImageInfo


def read(root: Any) -> Drawing:
    width, height = int(root.get("imageWidth") or 0), int(root.get("imageHeight") or 0)

    def frame(image: ImageInfo) -> Affine:
        if not (width and height):
            return 1, 0, 0, 1, 0, 0
        shown = frame_of(width, height, (image.width, image.height), image.bounds)
        if shown is None:
            raise InvalidInput(
                f"It was drawn on a picture of {width} × {height} pixels, which is not {image.source} "
                f"({image.width} × {image.height}) at any scale. Name the right slide."
            )
        return shown[2] / width, 0, 0, shown[3] / height, shown[0], shown[1]

    found = [shape for each in root["shapes"] for shape in shapes([each.get("label")], _geometries(each))]
    name = PureWindowsPath(root.get("imagePath") or "")
    return Drawing(found, frame, [name.name, name.stem])


def _geometries(shape: Any) -> list[BaseGeometry]:
    kind, vertices = shape.get("shape_type") or "polygon", coordinates(shape["points"])
    if kind in ("polygon", "oriented_rectangle"):
        return [outline(vertices)]
    if kind == "rectangle":
        return [rectangle(vertices)]
    if kind == "circle":
        radius = float(np.linalg.norm(vertices[1] - vertices[0]))
        return [ellipse(vertices[0], (radius, 0), (0, radius))]
    if kind in ("line", "linestrip"):
        return [line(vertices)]
    if kind in ("point", "points"):
        return points(vertices)
    if kind == "mask":
        return [_traced(shape["mask"], *vertices.min(axis=0))]
    raise ValueError(f"{kind!r} is not a kind of shape")


def _traced(encoded: str, left: float, top: float) -> BaseGeometry:
    """The union of each row's runs of set pixels."""
    mask = np.asarray(Image.open(io.BytesIO(base64.b64decode(encoded)), formats=["PNG"]).convert("L")) != 0
    rows, edges = np.nonzero(np.diff(mask, axis=1, prepend=False, append=False))
    return shapely.union_all(shapely.box(left + edges[::2], top + rows[::2], left + edges[1::2], top + rows[::2] + 1))
