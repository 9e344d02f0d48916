"""Lays a grid of patches over a slide's tissue, or over the region that the user drew."""

import io
import math
from dataclasses import dataclass

import numpy as np
from PIL import Image

from histoloop.errors import UnreadableFile
from histoloop_server.arrays import Integers, Mask
from histoloop_server.features.images.colour import fluorescence, is_dark_field, is_dim, without_padding
from histoloop_server.features.images.resampling import Mapper, read_scaled
from histoloop_server.features.images.sources.source import Rectangle, Source
from histoloop_server.features.images.tissue import CELL_PX, tissue_cells

MOST_CELLS = 20_000_000
_MOST_SURVEY_PIXELS = 40_000_000
_OVERVIEW_PX = 2048
# Patches are ordered down columns this tall, so that neighbours share the slide reader's decoded tiles.
_BAND_ROWS = 8


@dataclass(frozen=True)
class Region:
    """Outlines as WKB, in level-0 pixels; or a PNG of the whole slide that is not black where it is wanted."""

    outline_wkb: bytes = b""
    from_bounds: bool = False
    mask_png: bytes = b""


def plan(
    source: Source, patch_width: int, patch_height: int, region: Region | None = None, mapper: Mapper = map
) -> tuple[Integers, Image.Image]:
    """The (patches, 4) level-0 rectangles of the grid's wanted whole cells, and an overview of level 0."""
    bounds = source.bounds
    columns, rows = bounds.width // patch_width, bounds.height // patch_height
    if columns < 1 or rows < 1:
        raise UnreadableFile(
            f"At {bounds.width} × {bounds.height} pixels it is smaller than one patch, which here covers "
            f"{patch_width} × {patch_height}. Use a smaller patch_size or mpp."
        )
    if columns * rows > MOST_CELLS:
        raise UnreadableFile(
            f"It has room for {columns * rows:,} patches, and the limit is {MOST_CELLS:,}. Check its scale, or use a "
            "larger patch_size or mpp."
        )
    cell_px = max(1, min(CELL_PX, math.isqrt(_MOST_SURVEY_PIXELS // (columns * rows))))
    # A small slide is surveyed more finely, for its overview's sake. So is the margin that no whole patch covers.
    finer = max(1, min(_OVERVIEW_PX // max(columns, rows), patch_width) // cell_px)
    surveyed = Rectangle(bounds.x, bounds.y, (columns + 1) * patch_width, (rows + 1) * patch_height)
    size = (columns + 1) * cell_px * finer, (rows + 1) * cell_px * finer
    survey = read_scaled(source, surveyed, size, Image.Resampling.BOX, mapper)
    whole_cells = (0, 0, columns * cell_px * finer, rows * cell_px * finer)
    sample = np.asarray(survey.resize((512, 512), Image.Resampling.NEAREST, whole_cells))
    if is_dark_field(sample) or is_dim(sample):
        raise fluorescence("it is light on black")
    survey = source.to_srgb(without_padding(survey))

    x, y = bounds.x + np.arange(columns) * patch_width, bounds.y + np.arange(rows) * patch_height
    if region:
        wanted = _inside(region, source, x + patch_width // 2, y + patch_height // 2)
    else:
        wanted = tissue_cells(np.asarray(survey.reduce(finer, whole_cells)), cell_px)
    row, column = np.nonzero(wanted)
    if not len(row):
        raise UnreadableFile(
            "The region that was given for it holds no patch's centre. Check that it was drawn on this slide."
            if region
            else "No tissue was found in it. If it has some, outline it and add the slide with that region."
        )
    order = np.lexsort((row, column, row if source.is_striped else row // _BAND_ROWS))
    rectangles = np.column_stack(np.broadcast_arrays(x[column], y[row], patch_width, patch_height))
    return rectangles[order].astype(np.int32), _overview(source, survey, surveyed)


def _inside(region: Region, source: Source, x: Integers, y: Integers) -> Mask:
    """(len(y), len(x))"""
    if region.outline_wkb:
        import shapely

        left, top = source.bounds[:2] if region.from_bounds else (0, 0)
        return np.asarray(shapely.intersects_xy(shapely.from_wkb(region.outline_wkb), x[None] - left, y[:, None] - top))
    from histoloop.exchange.masks import frame_of

    mask = np.asarray(Image.open(io.BytesIO(region.mask_png), formats=["PNG"]))
    frame = frame_of(mask.shape[1], mask.shape[0], (source.width, source.height), source.bounds)
    if frame is None:
        raise UnreadableFile(
            f"Its mask does not have its proportions, {source.width} × {source.height}. Give one of the whole slide."
        )
    left, top, width, height = frame
    return np.asarray(mask[np.ix_((y - top) * mask.shape[0] // height, (x - left) * mask.shape[1] // width)] != 0)


def _overview(source: Source, survey: Image.Image, surveyed: Rectangle) -> Image.Image:
    scale = min(_OVERVIEW_PX / max(source.width, source.height), survey.width / surveyed.width)
    x, y, width, height = (round(value * scale) for value in surveyed)
    overview = Image.new("RGB", (max(1, round(source.width * scale)), max(1, round(source.height * scale))), "white")
    overview.paste(survey.resize((max(1, width), max(1, height)), Image.Resampling.BOX), (x, y))
    return overview
