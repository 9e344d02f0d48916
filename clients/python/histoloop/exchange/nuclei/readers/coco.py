"""COCO's annotations: polygons or a run-length mask; or else keypoints or a box, which become a point."""

from dataclasses import replace
from typing import Any

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from histoloop.exchange.annotations.drawing import Drawing, Shape, coordinates, outline, shapes, traced
from histoloop.exchange.nuclei.readers.picture import drawing, score_of

_LARGEST_MASK_PIXELS = 1 << 28
_MOST_RUN_BITS = 65


def read(root: Any) -> list[Drawing]:
    names = {str(each["id"]): each["name"] for each in root["categories"]}
    found: dict[str, list[Shape]] = {str(image["id"]): [] for image in root["images"]}
    if len(found) < len(root["images"]):
        raise ValueError("two images have the same id")
    for each in root["annotations"]:
        for key, known in ("category_id", names), ("image_id", found):
            if str(each[key]) not in known:
                raise ValueError(f"annotation {each.get('id')} has the {key} {each[key]!r}, which is not listed")
        # By the format a crowd is many nuclei, but some tools mark every mask so. The user's mapping says which.
        name = f"{names[str(each['category_id'])]}{' (crowd)' if each.get('iscrowd') in (1, '1') else ''}"
        own = shapes([name], [_geometry(each)])
        found[str(each["image_id"])] += [replace(shape, confidence=score_of(each)) for shape in own]
    return [
        drawing(found[str(each["id"])], each, each["file_name"], *(int(each.get(n) or 0) for n in ("width", "height")))
        for each in root["images"]
    ]


def _geometry(annotation: Any) -> BaseGeometry:
    given = annotation.get("segmentation") or []
    if isinstance(given, dict):
        parts = [_decoded(given["counts"], *map(int, given["size"]))]
    else:
        rings = given if not given or isinstance(given[0], list) else [given]
        parts = [outline(np.reshape(ring, (-1, 2))) for ring in rings]
    if parts := [part for part in parts if part.area]:
        return parts[0] if len(parts) == 1 else shapely.union_all(parts)
    keypoints = np.array(annotation.get("keypoints") or [], float).reshape(-1, 3)
    if len(marked := keypoints[keypoints[:, 2] > 0]):
        return shapely.Point(coordinates(marked).mean(axis=0))
    corner, size = coordinates(np.reshape(annotation["bbox"], (2, 2)))
    return shapely.Point(corner + size / 2)


def _decoded(counts: str | list[int], height: int, width: int) -> BaseGeometry:
    """The runs go down the columns, and begin with unset pixels."""
    runs = _expanded(counts) if isinstance(counts, str) else list(counts)
    if min(runs, default=0) < 0 or sum(runs) != height * width or height * width >= 1 << 62:
        raise ValueError("a mask's runs do not add up to its size")
    if not any(runs[1::2]):
        return shapely.Polygon()
    # Only the columns that it lies in are unpacked.
    left, runs[0] = divmod(runs[0], height)
    runs = runs[: len(runs) // 2 * 2]
    if not 0 < height <= _LARGEST_MASK_PIXELS or sum(runs) > _LARGEST_MASK_PIXELS:
        raise ValueError("a mask is far larger than a nucleus")
    pixels = np.repeat(np.arange(len(runs)) % 2 == 1, runs)
    columns = np.pad(pixels, (0, -len(pixels) % height)).reshape(-1, height)
    return traced(columns.T, left).simplify(0)


def _expanded(text: str) -> list[int]:
    """Each run is signed, in groups of five bits, and from the fourth on is a difference from the last but one."""
    runs, value, shift = list[int](), 0, 0
    for code in (ord(character) - 48 for character in text):
        value, shift = value | (code & 0x1F) << shift, shift + 5
        if shift > _MOST_RUN_BITS:
            raise ValueError("a mask's run is longer than any picture")
        if not code & 0x20:
            runs.append(value - (1 << shift if code & 0x10 else 0) + (runs[-2] if len(runs) > 2 else 0))
            value, shift = 0, 0
    return runs
