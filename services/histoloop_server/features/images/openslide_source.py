"""Whole slides, through OpenSlide."""

from pathlib import Path

import openslide
from PIL import Image

from histoloop.errors import UnreadableFile
from histoloop_server.features.images.source import Rectangle, Source, believable, on_white

_SEVERAL_FILES = ("dicom", "mirax")


class OpenSlideSource(Source):
    @staticmethod
    def recognises(path: Path) -> bool:
        return openslide.OpenSlide.detect_format(path) is not None

    def __init__(self, path: Path) -> None:
        try:
            self._slide = openslide.OpenSlide(path)
        except openslide.OpenSlideError as error:
            raise _unreadable(error) from error
        stated = dict(self._slide.properties)
        self.width, self.height = self._slide.dimensions
        self.downsamples = self._slide.level_downsamples
        self.mpp = believable(*(float(stated.get(f"openslide.mpp-{axis}", 0)) for axis in "xy"))
        whole = {"x": 0, "y": 0, "width": self.width, "height": self.height}
        self.bounds = Rectangle(*(int(stated.get(f"openslide.bounds-{key}", value)) for key, value in whole.items()))
        self.is_plain = stated["openslide.vendor"] == "generic-tiff"
        self._spread = stated["openslide.vendor"] in _SEVERAL_FILES or path.suffix.lower() in (".vms", ".vmu")
        self._quickhash = stated.get("openslide.quickhash-1", "")

    def read(self, level: int, region: Rectangle) -> Image.Image:
        corner = round(region.x * self.downsamples[level]), round(region.y * self.downsamples[level])
        try:
            return on_white(self._slide.read_region(corner, level, (region.width, region.height)))
        except openslide.OpenSlideError as error:
            raise _unreadable(error) from error

    def identity(self) -> bytes | None:
        if not self._spread:
            return None
        # A DICOM slide's quickhash covers only its UID, which two different images can share.
        level = len(self.downsamples) - 1
        width, height = self._slide.level_dimensions[level]
        middle = Rectangle(max(0, width // 2 - 512), max(0, height // 2 - 512), 1024, 1024)
        return f"{self._quickhash} {self.width} {self.height}".encode() + self.read(level, middle).tobytes()

    def close(self) -> None:
        self._slide.close()


def _unreadable(error: Exception) -> UnreadableFile:
    return UnreadableFile(f"OpenSlide cannot read it ({error}). Copy it again, or export it again from the scanner.")
