"""Masks: pictures of a whole slide, at any scale, whose pixels' values say what lies there."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from histoloop.errors import InvalidInput

SUFFIXES = (".png", ".tif", ".tiff", ".bmp")
_MOST_PICTURE_PIXELS = 2_000_000_000
_MOST_TIFF_PIXELS = 10**12
_MOST_TILE_PIXELS = 100_000_000
# Deflate packs at most 1,032 bytes into one, and a byte holds at most eight pixels.
_MOST_PIXELS_PER_BYTE = 10_000


@dataclass(frozen=True)
class Mask:
    """`values` has every `stride`-th pixel each way. A colour is red + 256·green + 65,536·blue."""

    values: NDArray[Any]
    stride: int
    width: int
    height: int
    is_colour: bool

    def names(self, value: int) -> tuple[str, ...]:
        """What a mapping may call a value."""
        if not self.is_colour:
            return (str(value),)
        red, green, blue = value.to_bytes(3, "little")
        # Some masks keep a number in the red channel, or in all three.
        number = [str(red)] if green == blue and green in (0, red) else []
        return (*number, f"#{red:02x}{green:02x}{blue:02x}")


def frame_of(width: int, height: int, whole: tuple[int, int], bounds: Sequence[int]) -> Sequence[int] | None:
    """The level-0 rectangle that a picture of this size shows: the whole slide, or else its bounds."""
    frames = [(0, 0, *whole), bounds]
    misfits = [abs(width * frame[3] - height * frame[2]) / (frame[2] + frame[3]) for frame in frames]
    # Two pixels, or a hundredth, for the rounding of whoever scaled it.
    return frames[int(np.argmin(misfits))] if min(misfits) <= max(2, 0.005 * min(width, height)) else None


def read_mask(path: Path, least_px: int) -> Mask:
    """Keeps at least `least_px` pixels along the longer side, if it has them."""
    try:
        samples, stride, width, height = (_tiff if path.suffix.lower().startswith(".tif") else _picture)(path, least_px)
    except (InvalidInput, ModuleNotFoundError):
        raise
    except Exception as error:
        # Decoders meet damage with exceptions of every kind.
        raise InvalidInput(f"{path} cannot be read as a mask ({error}). Save it as PNG or TIFF.") from error
    if samples.dtype.kind == "f" and not np.array_equal(samples, np.rint(samples)):
        raise InvalidInput(f"{path} holds fractions. A mask needs a whole number for each class.")
    if samples.dtype.kind == "c" or not samples.size or max(-float(samples.min()), float(samples.max())) >= 2**31:
        raise InvalidInput(f"{path} is empty, or its values are too large. Give each class a small whole number.")
    if samples.shape[2] in (2, 4):
        samples = samples[..., :-1] * (samples[..., -1:] != 0)
    is_colour = samples.shape[2] == 3 and samples.dtype == np.uint8
    if not is_colour and samples[..., 1:].any() and (samples[..., 1:] != samples[..., :1]).any():
        raise InvalidInput(f"{path} has colours of more than 8 bits. Save it with 8 bits a channel.")
    values = samples @ np.array([1, 1 << 8, 1 << 16], np.int32) if is_colour else samples[..., 0].astype(np.int32)
    return Mask(values, stride, width, height, is_colour)


def _picture(path: Path, least_px: int) -> tuple[NDArray[Any], int, int, int]:
    from PIL import BmpImagePlugin, Image, PngImagePlugin

    # Image.open would refuse a slide's size.
    kind = PngImagePlugin.PngImageFile if path.suffix.lower() == ".png" else BmpImagePlugin.BmpImageFile
    with kind(path) as picture:
        width, height = picture.size
        if width * height > _MOST_PICTURE_PIXELS:
            raise InvalidInput(f"{path} has over {_MOST_PICTURE_PIXELS:,} pixels. Scale it down, or save it as TIFF.")
        if width * height > _MOST_PIXELS_PER_BYTE * path.stat().st_size:
            raise ValueError(f"it is too short for {width} × {height} pixels")
        stride = max(1, max(width, height) // least_px)
        size = -(-width // stride), -(-height // stride)
        return np.atleast_3d(np.asarray(picture.resize(size, Image.Resampling.NEAREST))), stride, width, height


def _tiff(path: Path, least_px: int) -> tuple[NDArray[Any], int, int, int]:
    """Level 0, a tile at a time: smaller levels may hold averages of values, which mean nothing."""
    import tifffile

    with tifffile.TiffFile(path) as tiff:
        page = tiff.pages.first
        width, height = page.imagewidth, page.imagelength
        if (
            page.compression in (tifffile.COMPRESSION.JPEG, tifffile.COMPRESSION.OJPEG)
            or width * height > _MOST_TIFF_PIXELS
        ):
            raise InvalidInput(
                f"{path} is JPEG-compressed, which alters a mask's values, or too large. Save it as PNG."
            )
        # tifffile leaves a tile black if the list of tiles is cut short.
        if min(len(page.dataoffsets), len(page.databytecounts)) < math.prod(page.chunked):
            raise ValueError("some of its tiles or strips are missing")
        if max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=False))) > tiff.filehandle.size:
            raise ValueError("it is cut short")
        if (
            page.compression != tifffile.COMPRESSION.NONE
            and math.prod(page.chunks) > _MOST_TILE_PIXELS * page.samplesperpixel
        ):
            raise ValueError(f"a tile or strip has over {_MOST_TILE_PIXELS:,} pixels")
        is_picture = page.photometric == tifffile.PHOTOMETRIC.RGB and page.samplesperpixel <= 4
        if len(tiff.series[0]) > 1 or (page.samplesperpixel > 1 and not is_picture):
            raise InvalidInput(f"{path} has several channels. A mask needs one, with a whole number for each class.")
        stride = max(1, max(width, height) // least_px)
        samples = np.zeros((-(-height // stride), -(-width // stride), page.samplesperpixel), page.dtype)
        for tile, (plane, _, y, x, _), _ in page.segments(maxworkers=1, buffersize=1 << 24):
            if tile is not None:
                kept = tile[0, -y % stride : height - y : stride, -x % stride : width - x : stride]
                rows, columns, channels = kept.shape
                samples[-(-y // stride) :, -(-x // stride) :, plane:][:rows, :columns, :channels] = kept
    return samples, stride, width, height
