"""LabelMe's JSON, drawn on an image or on a scaled picture of a whole slide."""

import base64
import io
from collections.abc import Sequence
from pathlib import PureWindowsPath
from typing import Any

import numpy as np
from PIL import Image
from shapely.geometry.base import BaseGeometry

from histoloop.errors import InvalidInput
from histoloop.exchange.annotations.drawing import (
    Affine,
    Drawing,
    Shape,
    coordinates,
    ellipse,
    line,
    outline,
    points,
    rectangle,
    shapes,
    traced,
)
from histoloop.exchange.masks import frame_of
from histoloop.records import ImageInfo


def read(root: Any) -> Drawing:
    found = [shape for each in root["shapes"] for shape in shapes([each.get("label")], geometries(each))]
    return on_picture(found, *picture(root))


def picture(root: Any) -> tuple[str, int, int]:
    """Its path, width and height, as far as the file gives them."""
    return root.get("imagePath") or "", int(root.get("imageWidth") or 0), int(root.get("imageHeight") or 0)


def on_picture(found: Sequence[Shape], path: str, width: int, height: int) -> Drawing:
    if not (0 <= width < 1e9 and 0 <= height < 1e9):
        raise ValueError("the picture's width or height is not a usable number")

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

    name = PureWindowsPath(path)
    return Drawing(found, frame, [name.name, name.stem])


def geometries(shape: Any) -> list[BaseGeometry]:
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
        try:
            mask = Image.open(io.BytesIO(base64.b64decode(shape["mask"])), formats=["PNG"]).convert("L")
        except (OSError, SyntaxError, Image.DecompressionBombError) as error:
            raise ValueError("a shape's mask is not a whole PNG of a usable size") from error
        return [traced(np.asarray(mask) != 0, *vertices.min(axis=0))]
    raise ValueError(f"{kind!r} is not a kind of shape")
