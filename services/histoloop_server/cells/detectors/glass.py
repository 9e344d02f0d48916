"""The empty part of a slide."""

import numpy as np
from PIL import Image

from histoloop_server.arrays import Pixels

GLASS = 240
_SPOT_PX = 4
_SPOTS_AROUND = 8
_LEAST_DARKENING = 6


def is_glass(picture: Pixels) -> bool:
    """No spot is darker than what is around it, in any colour. Noise and uneven light average out."""
    spots = Image.fromarray(picture).reduce(_SPOT_PX)
    around = spots.reduce(_SPOTS_AROUND).resize(spots.size, Image.Resampling.BILINEAR)
    return bool((np.asarray(around, np.int16) - np.asarray(spots)).max() < _LEAST_DARKENING)


def padded(picture: Pixels, unit_px: int) -> Pixels:
    """With glass to the right and below, up to a multiple of the unit."""
    height, width, _ = picture.shape
    if not (height % unit_px or width % unit_px):
        return picture
    return np.pad(picture, ((0, -height % unit_px), (0, -width % unit_px), (0, 0)), constant_values=GLASS)
