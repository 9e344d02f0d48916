"""A patch at the size that a network reads."""

import numpy as np
from PIL import Image

from histoloop_server.arrays import Pixels


def resized(picture: Image.Image, side_px: int) -> Pixels:
    return np.asarray(picture.resize((side_px, side_px), Image.Resampling.BILINEAR))


def with_mirrored_context(patch: Pixels) -> Pixels:
    """(2, side, side, 3): a patch that has no surroundings, and twice its field filled with its own reflections."""
    before = len(patch) // 2
    margins = before, len(patch) - before
    field = np.pad(patch, (margins, margins, (0, 0)), "symmetric")
    return np.stack([patch, resized(Image.fromarray(field), len(patch))])
