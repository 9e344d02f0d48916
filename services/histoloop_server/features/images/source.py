"""The one interface behind which every kind of image is read."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple, Self

from PIL import Image

# Light microscopy lies well within these. A TIFF's usual 72 dpi is 353 µm/px.
_FINEST_MPP, _COARSEST_MPP = 0.02, 50


class Rectangle(NamedTuple):
    x: int
    y: int
    width: int
    height: int


class Source(ABC):
    """An open image. `read` may be called from several threads.

    Attributes:
        downsamples: Level-0 pixels per pixel of each level, rising from 1.
        bounds: The scanned part of level 0.
        mpp: Micrometres per level-0 pixel, across and down, if the file states values that can be believed.
        is_plain: An ordinary picture, and not a scanner's format.
    """

    width: int
    height: int
    bounds: Rectangle
    downsamples: Sequence[float] = (1.0,)
    mpp: tuple[float, float] | None = None
    is_plain: bool = False

    @abstractmethod
    def read(self, level: int, region: Rectangle) -> Image.Image:
        """RGB pixels of a region given in that level's own pixels. What was not scanned is white."""

    def identity(self) -> bytes | None:
        """What identifies an image that is spread over several files; None if its own file's bytes do."""
        return None

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def believable(mpp_x: float, mpp_y: float) -> tuple[float, float] | None:
    return (mpp_x, mpp_y) if all(_FINEST_MPP <= mpp <= _COARSEST_MPP for mpp in (mpp_x, mpp_y)) else None


def on_white(picture: Image.Image) -> Image.Image:
    """RGB, with anything transparent turned to glass."""
    if picture.has_transparency_data:
        picture = picture if picture.mode == "RGBA" else picture.convert("RGBA")
        if picture.getchannel("A").getextrema() != (255, 255):
            picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture)
    return picture.convert("RGB")
