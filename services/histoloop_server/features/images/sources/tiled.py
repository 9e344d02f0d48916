"""What sources that decode their own tiles share: piecing a region together, and one bounded cache."""

import threading
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import Protocol

import numpy as np
from PIL import Image

from histoloop.errors import UnreadableFile
from histoloop_server.arrays import Pixels
from histoloop_server.features.images.sources.source import Rectangle, Source
from histoloop_server.recent import Recent

# Enough for two rows of patches of a striped image that is 100,000 pixels wide.
_CACHE_BYTES = 320 << 20
_LARGEST_TILE_PIXELS = 100_000_000

cache = Recent[Hashable, Pixels](_CACHE_BYTES, lambda tile: tile.nbytes)


class Level(Protocol):
    width: int
    height: int
    tile_width: int
    tile_height: int

    def tile(self, column: int, row: int) -> Pixels | None:
        """(up to tile_height, up to tile_width, 3), or None where nothing was scanned."""


class SharedFile:
    """A file that threads read at offsets of their own."""

    def __init__(self, path: Path) -> None:
        self._file = path.open("rb", buffering=0)
        self._lock = threading.Lock()

    def read(self, offset: int, size: int) -> bytes:
        with self._lock:
            self._file.seek(offset)
            content = self._file.read(size)
        if len(content) < size:
            raise EOFError("it ends before its last pixels")
        return content

    def close(self) -> None:
        self._file.close()


class TiledSource(Source):
    def __init__(self, levels: Sequence[Level]) -> None:
        """`levels` run from the largest down."""
        self._levels = levels
        self._keys = [object() for _ in levels]
        self.width, self.height = levels[0].width, levels[0].height
        if not all(0 < level.tile_width * level.tile_height <= _LARGEST_TILE_PIXELS for level in levels):
            raise UnreadableFile(
                f"It is compressed in pieces of more than {_LARGEST_TILE_PIXELS:,} pixels. Save it as a tiled TIFF."
            )
        self.downsamples = [self._downsample(level) for level in levels]

    def _downsample(self, level: Level) -> float:
        ratio = (self.width + self.height) / (level.width + level.height)
        # A level that is a whole number of times smaller has lost a fraction of a pixel, and is not stretched.
        whole = round(ratio)
        fits = abs(self.width / whole - level.width) < 1 and abs(self.height / whole - level.height) < 1
        return whole if fits else ratio

    def _tile(self, level: int, column: int, row: int) -> Pixels | None:
        key = self._keys[level], column, row
        if (tile := cache.get(key)) is None and (tile := self._levels[level].tile(column, row)) is not None:
            cache[key] = tile
        return tile

    def _read(self, level: int, region: Rectangle) -> Image.Image:
        stored = self._levels[level]
        canvas = np.full((region.height, region.width, 3), 255, np.uint8)
        left, right = max(region.x, 0), min(region.x + region.width, stored.width)
        top, bottom = max(region.y, 0), min(region.y + region.height, stored.height)
        for row in range(top // stored.tile_height, -(-bottom // stored.tile_height) if top < bottom else 0):
            for column in range(left // stored.tile_width, -(-right // stored.tile_width) if left < right else 0):
                if (tile := self._tile(level, column, row)) is not None:
                    x, y = column * stored.tile_width, row * stored.tile_height
                    part = tile[max(top - y, 0) : bottom - y, max(left - x, 0) : right - x]
                    x, y = max(x, left) - region.x, max(y, top) - region.y
                    canvas[y : y + part.shape[0], x : x + part.shape[1]] = part
        return Image.fromarray(canvas)
