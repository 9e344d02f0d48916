"""DICOM Microscopy Bulk Simple Annotations (ANN), in the pixels of any level or in millimetres on the slide."""

import io
import struct
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from shapely.geometry.base import BaseGeometry

from histoloop.errors import InvalidInput
from histoloop.exchange.annotations.drawing import Affine, Drawing, Shape, ellipse, line, outline, points, shapes
from histoloop.exchange.documents import read_bytes
from histoloop.records import ImageInfo

if TYPE_CHECKING:
    from pydicom import Dataset

_UNDEFINED_LENGTH = 0xFFFFFFFF


def read(path: Path, measured: Callable[["Dataset", list[Shape]], list[Shape]] = lambda _, found: found) -> Drawing:
    """`measured` may add to a group's shapes what the group says of each."""
    import pydicom
    from pydicom.errors import BytesLengthException, InvalidDicomError

    damage = InvalidDicomError, BytesLengthException, OSError, EOFError, NotImplementedError, struct.error, zlib.error
    # pydicom decodes a value only when it is asked for.
    try:
        return _drawing(pydicom.dcmread(io.BytesIO(read_bytes(path)), stop_before_pixels=True), path, measured)
    except damage as error:
        raise InvalidInput(f"{path} is not a whole DICOM file. Copy it again.") from error


def _drawing(dataset: "Dataset", path: Path, measured: Callable[["Dataset", list[Shape]], list[Shape]]) -> Drawing:
    from pydicom.dataelem import RawDataElement

    if "AnnotationGroupSequence" not in dataset:
        raise InvalidInput(f"{path} is DICOM, but holds no bulk annotations (ANN). If it is a slide, add it instead.")
    # pydicom takes a file that ends between two groups for one with fewer.
    raw = dataset.get_item("AnnotationGroupSequence")
    if isinstance(raw, RawDataElement) and len(raw.value or b"") < raw.length < _UNDEFINED_LENGTH:
        raise EOFError
    frame_of_reference = str(dataset.get("FrameOfReferenceUID", ""))
    in_pixels = dataset.AnnotationCoordinateType == "2D"
    if in_pixels and dataset.get("PixelOriginInterpretation") == "FRAME":
        raise InvalidInput(f"{path} is measured within one frame. Export it for the whole image (VOLUME).")
    uids = [str(each.ReferencedSOPInstanceUID) for each in dataset.get("ReferencedImageSequence", [])]
    found = []
    for group in dataset.AnnotationGroupSequence:
        codes = group.get("AnnotationPropertyTypeCodeSequence", [])
        names = [group.get("AnnotationGroupLabel"), *(code.get("CodeMeaning") for code in codes)]
        found += measured(
            group, shapes(names, _geometries(group, 2 if in_pixels or "CommonZCoordinateValue" in group else 3))
        )

    def frame(image: ImageInfo) -> Affine:
        if not in_pixels:
            return _from_millimetres(image, frame_of_reference)
        factor = next(filter(None, map(image.dicom.get("downsamples", {}).get, uids)), None)
        if factor is None and image.dicom:
            raise InvalidInput(
                f"It was drawn on the DICOM image {', '.join(uids)}, which is no level of {image.source}."
            )
        return factor or 1, 0, 0, factor or 1, 0, 0

    return Drawing(found, frame, uids)


def _geometries(group: "Dataset", axes: int) -> list[BaseGeometry]:
    double = group.get("DoublePointCoordinatesData")
    values = np.frombuffer(double, "<f8") if double else np.frombuffer(group.PointCoordinatesData, "<f4")
    vertices, kind = values.reshape(-1, axes)[:, :2], group.GraphicType
    if kind == "POINT":
        return points(vertices)
    if kind == "RECTANGLE":
        return [outline(corners) for corners in vertices.reshape(-1, 4, 2)]
    if kind == "ELLIPSE":
        return [ellipse((a + b) / 2, (b - a) / 2, (d - c) / 2) for a, b, c, d in vertices.reshape(-1, 4, 2)]
    # The list counts values, not points, and from one.
    starts, spare = np.divmod(np.frombuffer(group.LongPrimitivePointIndexList, "<u4").astype(int) - 1, axes)
    if starts[0] or spare.any() or (np.diff(starts, append=len(vertices)) <= 0).any():
        raise ValueError("LongPrimitivePointIndexList does not give each outline's first value, in order")
    return [{"POLYGON": outline, "POLYLINE": line}[kind](part) for part in np.split(vertices, starts[1:])]


def _from_millimetres(image: ImageInfo, frame_of_reference: str) -> Affine:
    placed = image.dicom
    if not (
        placed and placed["orientation"] and all(placed["mpp"]) and placed["frame_of_reference"] == frame_of_reference
    ):
        raise InvalidInput(
            f"It is in millimetres on a DICOM slide, and {image.source} is not that slide. Add that one."
        )
    steps = np.reshape(placed["orientation"], (2, 3))[:, :2].T * placed["mpp"] / 1000
    matrix = np.linalg.inv(steps)
    # The origin is the first pixel's centre.
    return [*matrix.ravel(), *(0.5 - matrix @ placed["origin_mm"])]
