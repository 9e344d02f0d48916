"""Ordinary pictures, through Pillow."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image, UnidentifiedImageError

from histoloop.errors import UnreadableFile
from histoloop_server.features.images.source import Rectangle, Source, on_white

_FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP")
_MOST_PIXELS = 250_000_000
# Pillow refuses at twice its setting.
Image.MAX_IMAGE_PIXELS = _MOST_PIXELS // 2


class PlainSource(Source):
    is_plain = True

    def __init__(self, path: Path) -> None:
        with _decoding():
            self._file = Image.open(path, formats=_FORMATS)
            pages = getattr(self._file, "n_frames", 1)
        if self._file.mode in ("F", "I") or (pages > 1 and self._file.mode in ("L", "I;16", "I;16B")):
            self.close()
            raise UnreadableFile(
                "It holds measurements or separate channels, as a fluorescence image does, and histoloop reads "
                "brightfield pictures. Export it as 8-bit RGB."
            )
        self.width, self.height = self._file.size
        self.bounds = Rectangle(0, 0, self.width, self.height)
        self._lock = threading.Lock()
        self._pixels: Image.Image | None = None

    def read(self, level: int, region: Rectangle) -> Image.Image:
        with self._lock, _decoding():
            if self._pixels is None:
                # Pillow's own conversion would clip 16 bits to white.
                wide = self._file.mode.startswith("I;16")
                self._pixels = on_white(
                    Image.fromarray((np.asarray(self._file) >> 8).astype(np.uint8)) if wide else self._file
                )
        if region == self.bounds:
            return self._pixels
        canvas = Image.new("RGB", (region.width, region.height), "white")
        canvas.paste(self._pixels, (-region.x, -region.y))
        return canvas

    def close(self) -> None:
        self._file.close()


@contextmanager
def _decoding() -> Iterator[None]:
    try:
        yield
    except UnidentifiedImageError as error:
        raise UnreadableFile(
            "It is not a slide that OpenSlide reads, nor a PNG, JPEG, TIFF, BMP or WebP picture. If it should be, "
            "it is damaged: copy it again."
        ) from error
    except Image.DecompressionBombError as error:
        raise UnreadableFile(f"It has over {_MOST_PIXELS:,} pixels in one piece. Save it as a tiled TIFF.") from error
    except Exception as error:
        # Pillow's decoders meet damage with exceptions of every kind.
        raise UnreadableFile(f"It is damaged ({error}). Copy it again.") from error
