"""DICOM ANN, with each nucleus's confidence where its group has that measurement."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from histoloop.exchange.annotations import dicom
from histoloop.exchange.annotations.drawing import Drawing, Shape
from histoloop.exchange.nuclei.marks import CONFIDENCE, NONE_FOUND, STATES, image_id_in

if TYPE_CHECKING:
    from pydicom import Dataset


def read(path: Path) -> list[Drawing]:
    found = dicom.read(path, _measured)
    return [replace(found, slide_hints=[*found.slide_hints, *filter(None, map(image_id_in, found.slide_hints))])]


def _measured(group: "Dataset", found: list[Shape]) -> list[Shape]:
    if (label := group.get("AnnotationGroupLabel")) == NONE_FOUND:
        return []
    # As in the other formats, a box says where a nucleus is and not its form.
    if group.GraphicType == "RECTANGLE" and label not in STATES:
        found = [replace(each, geometry=each.geometry.centroid) for each in found]
    for measurement in group.get("MeasurementsSequence", []):
        if measurement.ConceptNameCodeSequence[0].CodeMeaning == CONFIDENCE:
            given = measurement.MeasurementValuesSequence[0]
            values, listed = np.frombuffer(given.FloatingPointValues, "<f4"), given.get("AnnotationIndexList")
            rows = np.frombuffer(listed, "<u4") - 1 if listed else np.arange(len(found))
            for row, value in zip(rows.tolist(), values.tolist(), strict=True):
                found[row] = replace(found[row], confidence=value)
    return found
