"""TIFF that is flat, striped or pyramidal, OME-TIFF, and Aperio's JPEG slides, whose tiles decode faster here."""

import itertools
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import openslide
import tifffile
from numpy.typing import NDArray
from tifffile import COMPRESSION, PHOTOMETRIC, TiffFile, TiffPage

from histoloop.errors import UnreadableFile
from histoloop_server.arrays import Pixels
from histoloop_server.features.images.colour import as_rgb, fluorescence, significant_bits
from histoloop_server.features.images.sources import tiff_layout
from histoloop_server.features.images.sources.source import Rectangle, check_size
from histoloop_server.features.images.sources.tiff_layout import Planes
from histoloop_server.features.images.sources.tiled import SharedFile, TiledSource

_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
# An uncompressed image may be one strip of any size, and is read this many rows at a time.
_RAW_ROWS = 16
_TILES_SAMPLED = 64


class TiffSource(TiledSource):
    @classmethod
    def try_open(cls, path: Path, head: bytes) -> Self | None:
        if head[:4] not in _SIGNATURES:
            return None
        vendor = openslide.OpenSlide.detect_format(path)
        if vendor not in (None, "generic-tiff", "aperio"):
            return None
        with TiffFile(path) as tiff:
            first = tiff.pages.first
            check_size(first.imagewidth, first.imagelength)
            if vendor == "aperio" and first.compression != COMPRESSION.JPEG:
                return None
            levels = tiff_layout.levels(tiff)
            # OpenSlide fills the tiles that an Aperio level lacks from the level below.
            if vendor == "aperio" and not all(all(planes[0].databytecounts) for planes in levels):
                return None
            return cls(path, tiff, levels) if _is_ours(_key(levels[0])) else None

    def __init__(self, path: Path, tiff: TiffFile, levels: Sequence[Planes]) -> None:
        key = _key(levels[0])
        if key.dtype is None or key.dtype.kind != "u" or key.dtype.itemsize > 2:
            raise fluorescence("its pixels are measurements, and not 8 or 16 bits of light")
        end = max(max(np.add(page.dataoffsets, page.databytecounts)) for planes in levels for page in planes)
        if end > tiff.filehandle.size:
            raise UnreadableFile(f"It is cut short, at {tiff.filehandle.size:,} of {end:,} bytes. Copy it again.")
        self._file = SharedFile(path)
        stored = [_Level(self._file, planes, tiff.byteorder) for planes in levels]
        super().__init__(stored)
        if key.dtype.itemsize == 2 and key.photometric != PHOTOMETRIC.PALETTE:
            bits = significant_bits(stored[-1].sample())
            for level in stored:
                level.bits = bits
        for number in range(1, len(levels)):
            if not (tiff_layout.vouches_for(tiff, _key(levels[number])) or self._shows_the_same(number)):
                tiff_layout.check_not_a_scan(tiff, _key(levels[number]))
                super().__init__(stored[:number])
                break
        self.mpp = tiff_layout.mpp(tiff, key)
        self.icc_profile = key.iccprofile
        self.is_plain = not re.match("Aperio", key.description)
        self.is_striped = not key.is_tiled

    def _shows_the_same(self, level: int) -> bool:
        """Compares squares of a level with the one before it. A label photograph can have just the right size."""
        side = 16 * self.downsamples[level]
        differences = []
        for across, down in itertools.product(np.linspace(0.1, 0.9, 5), repeat=2):
            colours = []
            for each in (level - 1, level):
                edges = np.array([across * self.width - side / 2, down * self.height - side / 2, side, side])
                square = Rectangle(*np.rint(edges / self.downsamples[each]).astype(int).tolist())
                colours.append(np.asarray(self.read(each, square)).mean(axis=(0, 1)))
            differences.append(np.abs(colours[0] - colours[1]).max())
        return bool(np.sort(differences)[-3] < 25)

    def close(self) -> None:
        self._file.close()


def _key(planes: Planes) -> TiffPage:
    """The page whose tags describe them all."""
    key = planes[0].keyframe
    assert key is not None
    return key


def _is_ours(key: TiffPage) -> bool:
    """Pillow converts the rare rest: one bit a pixel, CMYK, Lab, raw YCbCr, and pictures that are stored turned."""
    if key.tags.valueof("Orientation", 1) != 1:
        return False
    if key.photometric == PHOTOMETRIC.YCBCR:
        return "JP" in COMPRESSION(key.compression).name
    return key.bitspersample >= 8 and key.photometric <= PHOTOMETRIC.PALETTE


class _Level:
    def __init__(self, file: SharedFile, planes: Planes, byte_order: str) -> None:
        self._file, self._planes, self._key = file, planes, _key(planes)
        key = self._key
        self.bits = 8
        self.width, self.height = key.imagewidth, key.imagelength
        self._is_raw = not key.is_tiled and key.is_final and key.bitspersample in (8, 16)
        self._dtype = np.dtype(f"{byte_order}u{max(1, key.bitspersample // 8)}")
        self.tile_width = key.tilewidth or self.width
        self.tile_height = key.tilelength or (_RAW_ROWS if self._is_raw else min(key.rowsperstrip, self.height))
        self._columns, self._rows = -(-self.width // self.tile_width), -(-self.height // self.tile_height)
        self._separate, *_, self._together = key.shaped
        # These are read from the file on first use, and it is about to be closed.
        self._decode, self._tables = key.decode, [page.jpegtables or key.jpegtables for page in planes]
        self._palette = key.colormap if key.photometric == PHOTOMETRIC.PALETTE else None

    def tile(self, column: int, row: int) -> Pixels | None:
        samples, key = self._samples(column, row), self._key
        if samples is None:
            return None
        if self._palette is not None:
            colours = self._palette.T >> 8 if self._palette.max() > 255 else self._palette.T
            return np.asarray(colours.astype(np.uint8)[samples[..., 0]])
        if key.extrasamples and samples.shape[2] == 4 and key.extrasamples[0] == tifffile.EXTRASAMPLE.UNSPECIFIED:
            samples = samples[..., :3]
        rgb = as_rgb(samples, self.bits, premultiplied=tifffile.EXTRASAMPLE.ASSOCALPHA in key.extrasamples)
        return 255 - rgb if key.photometric == PHOTOMETRIC.MINISWHITE else rgb

    def sample(self) -> NDArray[Any]:
        spread = np.unique(np.linspace(0, self._columns * self._rows - 1, _TILES_SAMPLED, dtype=int)).tolist()
        found = (self._samples(index % self._columns, index // self._columns) for index in spread)
        return np.concatenate([[0], *(samples[::4, ::4, :3].ravel() for samples in found if samples is not None)])

    def _samples(self, column: int, row: int) -> NDArray[Any] | None:
        pieces = []
        for page, tables in zip(self._planes, self._tables, strict=True):
            for plane in range(self._separate):
                if self._is_raw:
                    row_bytes, top = self.width * self._together * self._dtype.itemsize, row * _RAW_ROWS
                    start = page.dataoffsets[0] + (plane * self.height + top) * row_bytes
                    content = self._file.read(start, min(_RAW_ROWS, self.height - top) * row_bytes)
                    pieces.append(np.frombuffer(content, self._dtype).reshape(-1, self.width, self._together))
                    continue
                index = (plane * self._rows + row) * self._columns + column
                if not page.databytecounts[index]:
                    return None
                content = self._file.read(page.dataoffsets[index], page.databytecounts[index])
                decoded = self._decode(content, index, jpegtables=tables)[0]
                assert decoded is not None
                pieces.append(decoded[0])
        return pieces[0] if len(pieces) == 1 else np.concatenate(pieces, axis=2)
