"""Tells tissue from glass.

The thresholds are fixed and not fitted to the histogram, so that a picture of nothing but tissue, or of none, is
judged rightly.
"""

import math

import numpy as np

from histoloop_server.arrays import Floats, Mask, Pixels

# Tissue is looked for at this many pixels per side of a patch.
CELL_PX = 12
_LEAST_STAINED_SHARE = 0.1


def tissue_cells(survey: Pixels, cell_px: int) -> Mask:
    """(rows, columns): the cells in which enough pixels differ from glass."""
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
    """Coloured, or darker than glass."""
    light = np.minimum(np.ascontiguousarray(pixels.transpose(2, 0, 1)) / glass.astype(np.float32)[:, None, None], 1)
    low, high = light.min(axis=0), light.max(axis=0)
    return np.asarray((high - low > 0.04) | (high < 0.85))
