"""Ordinary pictures: through Pillow, or through libvips where one is too large to hold in memory."""

import tempfile
import threading
from pathlib import Path
from typing import Self

from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from histoloop.errors import UnreadableFile
from histoloop_server.features.images.colour import on_white
from histoloop_server.features.images.sources.source import Rectangle, Source, from_resolution
from histoloop_server.features.images.sources.tiff import TiffSource

_FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP")
_MOST_HELD_PIXELS = 32_000_000
_MOST_PIXELS = 10_000_000_000
# The limits here take the place of Pillow's, which is below many slides' size.
Image.MAX_IMAGE_PIXELS = None


class PictureSource(Source):
    """Nothing is decoded until it is read."""

    is_plain = True

    @classmethod
    def try_open(cls, path: Path, head: bytes) -> Self | None:
        try:
            return cls(path)
        except UnidentifiedImageError:
            return None

    def __init__(self, path: Path) -> None:
        self._path = path
        self._file = Image.open(path, formats=_FORMATS)
        self.width, self.height = self._file.size
        # Pillow turns a TIFF upright itself. Asking a PNG would decode it.
        is_photo = self._file.format != "TIFF" and "exif" in self._file.info
        turn = self._file.getexif().get(ExifTags.Base.Orientation, 1) if is_photo or self._file.format == "TIFF" else 1
        if is_photo and turn in (5, 6, 7, 8):
            self.width, self.height = self.height, self.width
        if turn in range(2, 9) and self.width * self.height > _MOST_HELD_PIXELS:
            raise UnreadableFile("It is stored turned or mirrored, and is too large to turn here. Save it upright.")
        if self.width * self.height > _MOST_PIXELS:
            raise UnreadableFile(f"It has over {_MOST_PIXELS:,} pixels in one piece. Save it as a tiled TIFF.")
        self.mpp = from_resolution(self._file.info.get("dpi", (0, 0)), 25_400)
        self.icc_profile = self._file.info.get("icc_profile") if self._file.mode != "CMYK" else None
        self._lock = threading.Lock()
        self._pixels: Image.Image | None = None
        self._tiled: Source | None = None

    def _read(self, level: int, region: Rectangle) -> Image.Image:
        with self._lock:
            if self.width * self.height > _MOST_HELD_PIXELS:
                self._tiled = self._tiled or self._retiled()
            elif self._pixels is None:
                self._file.load()
                ImageOps.exif_transpose(self._file, in_place=True)
                self._pixels = on_white(self._file)
        if self._tiled:
            return self._tiled.read(0, region)
        assert self._pixels is not None
        canvas = Image.new("RGB", (region.width, region.height), "white")
        canvas.paste(self._pixels, (-region.x, -region.y))
        return canvas

    def _retiled(self) -> Source:
        """PNG and JPEG can be decoded only from the top, so they are streamed once into a lossless tiled copy."""
        import pyvips

        picture = pyvips.Image.new_from_file(str(self._path), access="sequential", fail_on="truncated")
        if picture.interpretation == "cmyk":
            picture = picture.colourspace("srgb")
        # The open file outlives its name, so no copy of a patient's slide is left behind.
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            copy = Path(folder, "tiled.tif")
            picture.tiffsave(
                str(copy), tile=True, tile_width=256, tile_height=256, compression="deflate", level=1, bigtiff=True
            )
            tiled = TiffSource.try_open(copy, b"II+\0")
        assert tiled is not None
        return tiled

    def close(self) -> None:
        self._file.close()
        if self._tiled:
            self._tiled.close()
