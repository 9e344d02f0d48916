"""Scanners' own formats, through OpenSlide."""

from pathlib import Path
from typing import Self

import openslide
from PIL import Image

from histoloop.errors import UnreadableFile
from histoloop_server.features.images.colour import on_white
from histoloop_server.features.images.sources.source import Rectangle, Source, believable

_PICTURES = (".png", ".jpg", ".jpeg", ".bmp", ".webp")


class ScannerSource(Source):
    @classmethod
    def try_open(cls, path: Path, head: bytes) -> Self | None:
        # A MIRAX slide's own file is a JPEG of its overview photograph, which must never be taken for the slide.
        if path.suffix.lower() in _PICTURES or openslide.OpenSlide.detect_format(path) in (None, "generic-tiff"):
            if path.suffix.lower() == ".mrxs":
                raise UnreadableFile(
                    f"Its pixels are in the folder {path.stem}, which is missing. Copy it beside the file."
                )
            return None
        try:
            return cls(path)
        except openslide.OpenSlideError as error:
            raise UnreadableFile(
                f"OpenSlide cannot read it ({error}). Copy it again, or convert it to OME-TIFF."
            ) from error

    def __init__(self, path: Path) -> None:
        self._slide = openslide.OpenSlide(path)
        stated = dict(self._slide.properties)
        self.width, self.height = self._slide.dimensions
        self.downsamples = self._slide.level_downsamples
        self.mpp = believable(*(float(stated.get(f"openslide.mpp-{axis}", 0)) for axis in "xy"))
        x, y, width, height = (
            int(stated.get(f"openslide.bounds-{key}") or v) for key, v in self.bounds._asdict().items()
        )
        # Some MIRAX scans begin a little before their own origin.
        self.bounds = Rectangle(max(x, 0), max(y, 0), width + min(x, 0), height + min(y, 0))
        profile = self._slide.color_profile
        self.icc_profile = profile.tobytes() if profile else None
        if stated["openslide.vendor"] == "mirax":
            self.files = [path, *sorted(path.with_suffix("").glob("*.[dD][aA][tT]"))]
        elif path.suffix.lower() in (".vms", ".vmu"):
            names = sorted(name for key, name in stated.items() if key.startswith("hamamatsu.ImageFile"))
            self.files = [path, *(path.with_name(name) for name in names)]

    def _read(self, level: int, region: Rectangle) -> Image.Image:
        corner = round(region.x * self.downsamples[level]), round(region.y * self.downsamples[level])
        return on_white(self._slide.read_region(corner, level, (region.width, region.height)))

    def close(self) -> None:
        self._slide.close()
