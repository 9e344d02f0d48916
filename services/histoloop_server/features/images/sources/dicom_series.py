"""Which files of a folder make up one DICOM slide."""

import contextlib
import os
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import pydicom
from pydicom import Dataset

from histoloop.errors import UnreadableFile
from histoloop.image_names import DICOM_PHOTOGRAPHS, is_dicom

_WANTED = (
    "SeriesInstanceUID",
    "ImageType",
    "TotalPixelMatrixColumns",
    "TotalPixelMatrixRows",
    "Columns",
    "ConcatenationUID",
    "InConcatenationNumber",
    "SharedFunctionalGroupsSequence",
)


@dataclass(frozen=True)
class Instance:
    path: Path
    series: str
    is_photograph: bool
    width: int
    height: int
    tile_px: int
    mpp: tuple[float, float]
    concatenation: str
    number: int


def pyramid(path: Path) -> list[list[Instance]]:
    """The levels of the slide that the file belongs to, from the largest down, each as its files in order."""
    own = _instance(path)
    if not (own.width or own.is_photograph):
        raise UnreadableFile("It is DICOM, but not a whole-slide image. If it holds annotations, import it as labels.")
    others = [other for other in instances_in(path.parent, path.parent.stat().st_mtime_ns) if other.path != path]
    series = [own, *(other for other in others if other.series == own.series and own.series)]
    volumes = [each for each in series if each.width and not each.is_photograph]
    if not volumes:
        raise UnreadableFile("It is a slide's label or overview photograph. Put the slide's other files beside it.")
    # A series may hold several scanned regions, each with a pyramid of its own.
    volumes = [each for each in volumes if _same_area(each, volumes[0])]
    sizes: dict[int, dict[object, list[Instance]]] = {}
    for each in volumes:
        sizes.setdefault(each.width, {}).setdefault(each.concatenation or each.path, []).append(each)
    choices = [list(sizes[width].values()) for width in sorted(sizes, reverse=True)]
    # With two images of the largest size, nothing says which the smaller ones were made from.
    levels = choices if len(choices[0]) == 1 else choices[:1]
    return [sorted(files[0], key=lambda each: each.number) for files in levels]


def pixel_spacing(dataset: Dataset) -> tuple[float, float]:
    """Micrometres across and down; zeros if not stated. The imaged volume's size is too often made up to use."""
    try:
        down, across = dataset.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0].PixelSpacing
        return 1000 * float(across), 1000 * float(down)
    except (AttributeError, IndexError, TypeError, ValueError):
        return 0, 0


def _same_area(a: Instance, b: Instance) -> bool:
    if a.mpp[0] and b.mpp[0]:
        # Scanners pad each level to whole tiles.
        sides = zip((a.width, a.height), a.mpp, (b.width, b.height), b.mpp, strict=True)
        return all(abs(n * p - m * q) <= 0.03 * n * p + max(a.tile_px * p, b.tile_px * q) for n, p, m, q in sides)
    return abs(a.width * b.height - b.width * a.height) <= max(a.width + a.height, b.width + b.height)


@lru_cache(maxsize=8)
def instances_in(folder: Path, modified_ns: int) -> list[Instance]:
    found = []
    for name in sorted(os.listdir(folder)):  # noqa: PTH208
        # A damaged neighbour is reported when its own turn comes.
        with contextlib.suppress(Exception):
            if is_dicom(folder / name):
                found.append(_instance(folder / name))
    return found


def _instance(path: Path) -> Instance:
    header = pydicom.dcmread(path, stop_before_pixels=True, specific_tags=list(_WANTED))
    return Instance(
        path,
        str(header.get("SeriesInstanceUID", "")),
        bool(DICOM_PHOTOGRAPHS & set(header.get("ImageType") or ())),
        int(header.get("TotalPixelMatrixColumns") or 0),
        int(header.get("TotalPixelMatrixRows") or 0),
        int(header.get("Columns") or 0),
        pixel_spacing(header),
        str(header.get("ConcatenationUID", "")),
        int(header.get("InConcatenationNumber") or 0),
    )
