"""From whatever a file stores to 8-bit sRGB on white."""

import io
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageCms

from histoloop.errors import UnreadableFile
from histoloop_server.arrays import Pixels

# JPEG leaves padding a little above zero. No stain is this dark over a whole square of this side.
_PADDING_BELOW = 8
_PADDING_SIDE_PX = 5


def fluorescence(evidence: str) -> UnreadableFile:
    return UnreadableFile(
        f"It looks like a fluorescence image: {evidence}. histoloop reads only brightfield images, such as H&E. "
        "If it is one, export it as 8-bit RGB."
    )


def is_dark_field(pixels: Pixels) -> bool:
    """Nearly pure colours on black. Stains never are: they only take some light away from white."""
    high, low = pixels.max(axis=2), pixels.min(axis=2)
    lit = high > 60
    return bool((high < 40).mean() > 0.4 and lit.mean() > 0.002 and (low[lit] < 0.25 * high[lit]).mean() > 0.7)


def is_dim(pixels: Pixels) -> bool:
    """Most of what is not padding is dark. A whole brightfield slide never is, though a tile of ink can be."""
    high = pixels.max(axis=2)
    scanned = high[high >= _PADDING_BELOW]
    return bool(len(scanned) > 0.01 * high.size and np.median(scanned) < 90)


def significant_bits(samples: NDArray[Any]) -> int:
    """Cameras store 10, 12 or 14 bits in 16, and seldom say so. Every brightfield image has bright pixels."""
    # Not the very brightest, which may be a faulty one.
    brightest = np.percentile(samples, 99.9)
    return next(bits for bits in (8, 10, 12, 14, 16) if brightest < 1 << bits)


def as_rgb(samples: NDArray[Any], bits: int = 8, premultiplied: bool = False) -> Pixels:
    """(height, width, n): grey or RGB, with or without alpha after it."""
    if samples.dtype != np.uint8:
        samples = np.minimum(samples >> (bits - 8), 255).astype(np.uint8)
    if samples.shape[2] in (2, 4):
        colour, alpha = samples[..., :-1].astype(np.uint16), samples[..., -1:]
        samples = np.minimum((colour if premultiplied else colour * alpha // 255) + (255 - alpha), 255).astype(np.uint8)
    return np.repeat(samples, 3, axis=2) if samples.shape[2] == 1 else samples


def on_white(picture: Image.Image) -> Image.Image:
    """RGB, with anything transparent turned to glass."""
    if picture.mode.startswith("I;16"):
        # Pillow's own conversion would clip them to white.
        samples = np.asarray(picture)
        return Image.fromarray(as_rgb(samples[..., None], significant_bits(samples)))
    if picture.has_transparency_data:
        picture = picture if picture.mode == "RGBA" else picture.convert("RGBA")
        if picture.getchannel("A").getextrema() != (255, 255):
            picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture)
    return picture if picture.mode == "RGB" else picture.convert("RGB")


def without_padding(picture: Image.Image) -> Image.Image:
    """Some scanners fill what they did not scan with black. It becomes white, like the glass that it stands for."""
    pixels = np.asarray(picture)
    if pixels[::_PADDING_SIDE_PX, ::_PADDING_SIDE_PX].max(axis=2).min() >= _PADDING_BELOW:
        return picture
    from scipy import ndimage

    brightest = np.maximum(np.maximum(pixels[..., 0], pixels[..., 1]), pixels[..., 2])
    core = ndimage.maximum_filter(brightest, _PADDING_SIDE_PX) < _PADDING_BELOW
    # One pixel further, for the grey rim that resampling leaves.
    padding = ndimage.maximum_filter(core, _PADDING_SIDE_PX + 2)
    return Image.composite(Image.new("RGB", picture.size, "white"), picture, Image.fromarray(padding))


@lru_cache(maxsize=8)
def srgb_converter(icc_profile: bytes) -> Callable[[Image.Image], Image.Image] | None:
    """None where there is nothing to do: the profile is sRGB in effect, or is not a usable RGB profile."""
    try:
        # Without its one-pixel cache, a transform may be shared by threads.
        transform = ImageCms.buildTransform(
            io.BytesIO(icc_profile), ImageCms.createProfile("sRGB"), "RGB", "RGB", flags=ImageCms.Flags.NOCACHE
        )
    except ImageCms.PyCMSError:
        return None
    cube = (np.indices((6, 6, 6)).reshape(3, 1, -1).T * 51).astype(np.uint8)
    change = np.abs(np.asarray(transform.apply(Image.fromarray(cube)), int) - cube).max()
    return transform.apply if change > 2 else None
