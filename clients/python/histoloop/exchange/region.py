"""The part of a slide that the user wants, from a mask or from outlines."""

import io
from pathlib import Path

from histoloop.errors import InvalidInput
from histoloop.v1.resources_pb2 import Region

_MASK_PX = 8192


def read_region(path: Path) -> Region:
    import shapely
    from PIL import Image

    from histoloop.exchange import masks
    from histoloop.exchange.annotations import read_drawing

    if path.suffix.lower() in masks.SUFFIXES:
        Image.fromarray(masks.read_mask(path, _MASK_PX).values != 0).save(png := io.BytesIO(), "PNG")
        return Region(mask_png=png.getvalue())
    drawing = read_drawing(path)
    outline = shapely.union_all([shape.geometry for shape in drawing.shapes if shape.geometry.area])
    if outline.is_empty or drawing.frame not in ("level 0", "bounds"):
        raise InvalidInput(f"{path} is no region. Give closed outlines from QuPath, ASAP or ImageScope, or a mask.")
    return Region(outline_wkb=outline.wkb, from_bounds=drawing.frame == "bounds")
