"""Tells tissue from glass, and lays a grid of patches over it."""

import math

import numpy as np
from PIL import Image

from histoloop.errors import UnreadableFile
from histoloop_server.arrays import Floats, Integers, Mask, Pixels
from histoloop_server.features.images.resampling import read_scaled
from histoloop_server.features.images.source import Rectangle, Source

# Tissue is looked for at this many pixels per side of a patch; fewer if the picture would grow too large.
_CELL_PX = 12
_MOST_SURVEY_PIXELS = 64_000_000
_LEAST_STAINED_SHARE = 0.1
_OVERVIEW_PX = 2048
# Patches are ordered down columns this tall, so that neighbours share the slide reader's decoded tiles.
_BAND_ROWS = 8


def plan(source: Source, patch_width: int, patch_height: int) -> tuple[Integers, Image.Image]:
    """The (patches, 4) level-0 rectangles of the grid's whole cells that hold tissue, and an overview of level 0."""
    bounds = source.bounds
    columns, rows = bounds.width // patch_width, bounds.height // patch_height
    if not (columns and rows):
        raise UnreadableFile(
            f"At {bounds.width} × {bounds.height} pixels it is smaller than one patch, which here covers "
            f"{patch_width} × {patch_height}. Use a smaller patch_size or mpp."
        )
    wanted_px = max(_CELL_PX, min(_OVERVIEW_PX // max(columns, rows), patch_width // 2))
    cell_px = max(1, min(wanted_px, math.isqrt(_MOST_SURVEY_PIXELS // (columns * rows))))
    # One more cell each way takes in the margin that no whole patch covers, for the overview's sake.
    surveyed = Rectangle(bounds.x, bounds.y, (columns + 1) * patch_width, (rows + 1) * patch_height)
    survey = read_scaled(source, surveyed, ((columns + 1) * cell_px, (rows + 1) * cell_px), Image.Resampling.BOX)

    row, column = np.nonzero(tissue_cells(np.asarray(survey)[: rows * cell_px, : columns * cell_px], cell_px))
    if not len(row):
        raise UnreadableFile("No tissue was found in it. Check that it is a brightfield scan of a stained section.")
    order = np.lexsort((row, column, row // _BAND_ROWS))
    corners = np.column_stack([bounds.x + column * patch_width, bounds.y + row * patch_height])[order]
    rectangles = np.hstack([corners, np.tile([patch_width, patch_height], (len(row), 1))]).astype(np.int32)
    return rectangles, _overview(source, survey, surveyed)


def tissue_cells(survey: Pixels, cell_px: int) -> Mask:
    """(rows, columns): the cells in which enough pixels differ from glass.

    The thresholds are fixed and not fitted to the histogram, so that a picture of nothing but tissue, or
    of none, is judged rightly.
    """
    glass = _glass_colour(survey)
    bands = (survey[top : top + cell_px] for top in range(0, len(survey), cell_px))
    shares = [_stained(band, glass).reshape(cell_px, -1, cell_px).mean(axis=(0, 2)) for band in bands]
    return np.asarray(np.stack(shares) >= _LEAST_STAINED_SHARE)


def _glass_colour(survey: Pixels) -> Floats:
    """The usual colour of the bright, nearly grey pixels, leaving out padding's pure white."""
    step = max(1, math.isqrt(survey.size // 600_000))
    sample = survey[::step, ::step].reshape(-1, 3)
    low, high = sample.min(axis=1), sample.max(axis=1)
    glass = sample[(low >= 170) & (low < 255) & (high - low <= 14)]
    return np.median(glass, axis=0) if len(glass) > 0.02 * len(sample) else np.full(3, 250.0)


def _stained(pixels: Pixels, glass: Floats) -> Mask:
    """Coloured or darker than glass, but not the black that some scanners pad with."""
    light = np.minimum(pixels.transpose(2, 0, 1) / glass.astype(np.float32)[:, None, None], 1)
    low, high = light.min(axis=0), light.max(axis=0)
    return np.asarray(((high - low > 0.04) | (high < 0.85)) & (high > 0.08))


def _overview(source: Source, survey: Image.Image, surveyed: Rectangle) -> Image.Image:
    scale = min(_OVERVIEW_PX / max(source.width, source.height), survey.width / surveyed.width)
    x, y, width, height = (round(value * scale) for value in surveyed)
    overview = Image.new("RGB", (max(1, round(source.width * scale)), max(1, round(source.height * scale))), "white")
    overview.paste(survey.resize((max(1, width), max(1, height)), Image.Resampling.BOX), (x, y))
    return overview
