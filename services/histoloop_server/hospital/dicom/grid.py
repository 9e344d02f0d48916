"""The pixel grid that results are drawn on."""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import highdicom as hd
import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset
from pydicom.uid import VLWholeSlideMicroscopyImageStorage

from histoloop.errors import InvalidInput

_LEAST_PATCH_PX = 4
_MOST_PIXELS = 1 << 26
_TILE_PX = 256
_PLACEMENT = (
    "StudyInstanceUID",
    "SeriesInstanceUID",
    "SOPInstanceUID",
    "FrameOfReferenceUID",
    "ImageOrientationSlide",
    "TotalPixelMatrixColumns",
    "TotalPixelMatrixRows",
    "Columns",
    "Rows",
)
_LOSSES = "LossyImageCompression", "LossyImageCompressionRatio", "LossyImageCompressionMethod"
_IDENTITY = "PatientID PatientName PatientBirthDate PatientSex AccessionNumber StudyID StudyDate StudyTime"


@dataclass(frozen=True)
class Grid:
    """Attributes:
    sources: The instances of the level that it is drawn over, with only what places them.
    downsample: Level-0 pixels to one of the grid's, across and down.
    shape: Rows and columns.
    spacing_mm: Across and down.
    """

    sources: Sequence[Dataset]
    downsample: NDArray[np.float64]
    shape: tuple[int, int]
    spacing_mm: NDArray[np.float64]

    def painted(self, rectangles: NDArray[np.int64], values: NDArray[Any]) -> NDArray[Any]:
        """(1, rows, columns). A pixel takes the value of the level-0 rectangle that holds its centre, or else 0."""
        canvas = np.zeros((1, *self.shape), values.dtype)
        corners = np.hstack([rectangles[:, :2], rectangles[:, :2] + rectangles[:, 2:]])
        edges = np.ceil(corners / np.tile(self.downsample, 2) - 0.5).clip(0).astype(np.int64)
        for (left, top, right, bottom), value in zip(edges.tolist(), values.tolist(), strict=True):
            canvas[0, top:bottom, left:right] = value
        return canvas

    def image_arguments(self) -> dict[str, Any]:
        """Those of highdicom's constructors of tiled images."""
        level = self.sources[0]
        tile = level.Rows, level.Columns
        # Frames of single bits that end within a byte are misread by many viewers.
        is_usual = all(side % 8 == 0 and 128 <= side <= 1024 for side in tile)
        return {
            "source_images": self.sources[:1],
            "further_source_images": self.sources[1:],
            "pixel_measures": _measures(level, self.spacing_mm),
            "tile_pixel_array": True,
            "tile_size": tile if is_usual else (_TILE_PX, _TILE_PX),
        }


def base_level(levels: Sequence[Dataset]) -> Dataset:
    if not levels:
        raise InvalidInput("The slide cannot carry results: it has no pyramid level. Send its VOLUME images.")
    base = min(levels, key=lambda level: (-(level.get("TotalPixelMatrixColumns") or 0), _part_order(level)))
    if lacking := _lacking(base):
        raise InvalidInput(
            f"The slide cannot carry results: it has no {', '.join(lacking)}. Export it again as standard DICOM."
        )
    return base


def grid_for(levels: Sequence[Dataset], rectangles: NDArray[np.int64]) -> Grid:
    """The coarsest level at which a patch spans several pixels, or a reduction of it if that is too large to hold."""
    base = base_level(levels)
    patch_px = np.median(rectangles[:, 2:], axis=0) if len(rectangles) else np.inf
    fine_enough = [
        level
        for level in levels
        if _covers(level, base) and np.all(patch_px / _downsample(level, base) >= _LEAST_PATCH_PX)
    ]
    level = min(fine_enough or [base], key=lambda each: (-_spacing_mm(each)[0], _part_order(each)))
    downsample, reduction = _downsample(level, base), 1
    if _size_px(level).prod() > _MOST_PIXELS:
        fitting = math.ceil(math.log2(_size_px(level).prod() / _MOST_PIXELS) / 2)
        allowed = int(np.log2(np.min(patch_px / downsample) / _LEAST_PATCH_PX)) if len(rectangles) else fitting
        reduction = 2 ** max(fitting, allowed)
    columns, rows = (-(-_size_px(level) // reduction)).tolist()
    concatenation = level.get("ConcatenationUID")
    parts = [each for each in levels if concatenation and each.get("ConcatenationUID") == concatenation] or [level]
    sources = [source_of(part) for part in sorted(parts, key=_part_order) if not _lacking(part)]
    return Grid(sources, downsample * reduction, (rows, columns), _spacing_mm(level) * reduction)


def _part_order(level: Dataset) -> tuple[int, str]:
    return int(level.get("InConcatenationNumber") or 0), str(level.get("SOPInstanceUID"))


def _lacking(level: Dataset) -> list[str]:
    lacking = [keyword for keyword in _PLACEMENT if not level.get(keyword)]
    return lacking if np.all(_spacing_mm(level) > 0) else [*lacking, "PixelSpacing"]


def _size_px(level: Dataset) -> NDArray[np.int64]:
    return np.array([level.TotalPixelMatrixColumns, level.TotalPixelMatrixRows], np.int64)


def _spacing_mm(level: Dataset) -> NDArray[np.float64]:
    try:
        down, across = level.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0].PixelSpacing
        return np.array([float(across), float(down)])
    except (AttributeError, IndexError, TypeError, ValueError):
        return np.zeros(2)


def _downsample(level: Dataset, base: Dataset) -> NDArray[np.float64]:
    """Spacings are written with few digits, so a ratio that is nearly whole is whole."""
    ratio = _spacing_mm(level) / _spacing_mm(base)
    return np.where(np.isclose(ratio, ratio.round(), rtol=1e-3), ratio.round(), ratio)


def _covers(level: Dataset, base: Dataset) -> bool:
    """A series may hold several scanned regions, and levels may be padded to whole tiles."""
    if _lacking(level) or level.FrameOfReferenceUID != base.FrameOfReferenceUID:
        return False
    downsample = _downsample(level, base)
    slack = 0.03 * _size_px(base) + np.maximum(downsample * [level.Columns, level.Rows], [base.Columns, base.Rows])
    return bool(np.all(np.abs(_size_px(level) * downsample - _size_px(base)) <= slack))


def _measures(level: Dataset, spacing_mm: NDArray[np.float64]) -> hd.PixelMeasuresSequence:
    thickness_mm = level.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0].get("SliceThickness")
    # The attribute is required even of a slide that does not state it.
    return hd.PixelMeasuresSequence(spacing_mm[::-1].tolist(), float(thickness_mm or 0.001))


def source_of(level: Dataset) -> Dataset:
    """highdicom refuses a patient's absent or malformed attributes and logs an odd name, so it is shown none."""
    source = Dataset()
    for keyword in _IDENTITY.split():
        setattr(source, keyword, None)
    for keyword in _PLACEMENT + _LOSSES:
        if keyword in level:
            source.add(copy.deepcopy(level[keyword]))
    source.SOPClassUID, source.Modality = VLWholeSlideMicroscopyImageStorage, "SM"
    source.NumberOfFrames, source.PositionReferenceIndicator = level.get("NumberOfFrames") or 1, "SLIDE_CORNER"
    source.DimensionOrganizationType = level.get("DimensionOrganizationType")
    stated, origin, shared = (level.get("TotalPixelMatrixOriginSequence") or [Dataset()])[0], Dataset(), Dataset()
    origin.XOffsetInSlideCoordinateSystem = stated.get("XOffsetInSlideCoordinateSystem") or 0
    origin.YOffsetInSlideCoordinateSystem = stated.get("YOffsetInSlideCoordinateSystem") or 0
    if stated.get("ZOffsetInSlideCoordinateSystem"):
        origin.ZOffsetInSlideCoordinateSystem = stated.ZOffsetInSlideCoordinateSystem
    shared.PixelMeasuresSequence = _measures(level, _spacing_mm(level))
    source.TotalPixelMatrixOriginSequence, source.SharedFunctionalGroupsSequence = [origin], [shared]
    return source
