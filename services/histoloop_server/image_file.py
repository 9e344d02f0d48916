"""A file as it was when it was probed, and patches of it."""

from dataclasses import dataclass

from histoloop_server.arrays import Integers

# A plain picture with no side longer than this is one patch.
LARGEST_TILE_PX = 1024


@dataclass(frozen=True)
class ImageFile:
    """`id` hashes the content. Sizes are level-0 pixels, and the scale is 0 where it is not known.

    With `members`, `path` is only its name, and those say where it is kept.
    """

    id: str
    path: str
    size_bytes: int
    modified_ns: int
    width: int
    height: int
    is_tile: bool
    mpp_x: float
    mpp_y: float
    bounds_x: int
    bounds_y: int
    bounds_width: int
    bounds_height: int
    dicom_json: str = ""
    members: str = ""


@dataclass(frozen=True)
class Regions:
    file: ImageFile
    rectangles: Integers  # (patches, 4), in level-0 pixels
