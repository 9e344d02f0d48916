"""The one interface behind which every kind of image is read."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

from PIL import Image

from histoloop.errors import UnreadableFile
from histoloop.scale import is_plausible
from histoloop_server.features.images.colour import srgb_converter

LONGEST_SIDE_PX = 1_000_000
# Resolution tags mostly hold a printer's or a screen's: 72 dpi is 353 µm/px, and even 1,200 dpi is 21.
_COARSEST_TAGGED_MPP = 16


class Rectangle(NamedTuple):
    x: int
    y: int
    width: int
    height: int


class Source(ABC):
    """An open image, and never its label or overview photograph. `read` may be called from several threads.

    Attributes:
        downsamples: Level-0 pixels per pixel of each level, rising from 1.
        mpp: Micrometres per level-0 pixel, across and down, if the file states values that can be believed.
        is_plain: An ordinary picture, and not a scanner's format.
        is_striped: Stored in whole rows, so that a wide read costs no more than a narrow one.
        files: The files that hold level 0, where the one that was opened is only one of the slide's.
        dicom: What places a DICOM annotation on this image.
    """

    width: int
    height: int
    downsamples: Sequence[float] = (1.0,)
    mpp: tuple[float, float] | None = None
    icc_profile: bytes | None = None
    is_plain: bool = False
    is_striped: bool = False
    files: Sequence[Path] = ()
    dicom: Mapping[str, Any] | None = None

    @classmethod
    @abstractmethod
    def try_open(cls, path: Path, head: bytes) -> Self | None:
        """None if the file, which begins with `head`, is not of this kind."""

    @abstractmethod
    def _read(self, level: int, region: Rectangle) -> Image.Image: ...

    @abstractmethod
    def close(self) -> None: ...

    @cached_property
    def bounds(self) -> Rectangle:
        """The scanned part of level 0."""
        return Rectangle(0, 0, self.width, self.height)

    def read(self, level: int, region: Rectangle) -> Image.Image:
        """RGB pixels of a region given in that level's own pixels. What was not scanned is white."""
        with decoding():
            return self._read(level, region)

    def to_srgb(self, picture: Image.Image) -> Image.Image:
        convert = srgb_converter(self.icc_profile) if self.icc_profile else None
        return convert(picture) if convert else picture

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def believable(mpp_x: float, mpp_y: float) -> tuple[float, float] | None:
    in_range = is_plausible(mpp_x) and is_plausible(mpp_y)
    return (mpp_x, mpp_y) if in_range and 0.5 <= mpp_x / mpp_y <= 2 else None


def from_resolution(per_unit: Sequence[float], unit_um: float) -> tuple[float, float] | None:
    """The scale that a resolution tag gives, in pixels per unit across and down."""
    if not (unit_um and min(per_unit) * _COARSEST_TAGGED_MPP >= unit_um):
        return None
    return believable(unit_um / float(per_unit[0]), unit_um / float(per_unit[1]))


def check_size(width: int, height: int) -> None:
    if not (0 < width <= LONGEST_SIDE_PX and 0 < height <= LONGEST_SIDE_PX):
        raise UnreadableFile(
            f"It claims to be {width:,} × {height:,} pixels, and the limit is {LONGEST_SIDE_PX:,} a side. "
            "If that is its real size, split it."
        )


@contextmanager
def decoding() -> Iterator[None]:
    try:
        yield
    except UnreadableFile:
        raise
    except Exception as error:
        # Decoders meet damage with exceptions of every kind.
        cause = " ".join(str(error).split())[:200] or type(error).__name__
        raise UnreadableFile(f"It is damaged ({cause}). Copy it again, or export it again from the scanner.") from error
