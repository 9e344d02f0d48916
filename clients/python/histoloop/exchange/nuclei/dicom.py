"""Nuclei as DICOM Microscopy Bulk Simple Annotations (ANN): a group for each class's outlines, and for its points."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import highdicom as hd
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydicom import Dataset
from pydicom.sr.coding import Code

from histoloop import __version__
from histoloop.exchange.dicom_values import SCHEME, long_string, slide_identity
from histoloop.exchange.nuclei.marks import CONFIDENCE, FIELD_NAMES, NONE_FOUND, derived_uid
from histoloop.exchange.nuclei.outlines import Outlines
from histoloop.exchange.results import rectangles_of

_NUCLEUS = Code("91723000", "SCT", "Anatomical Structure"), Code("84640000", "SCT", "Nucleus")
_REGION = Code("309825002", "SCT", "Spatial and Relational Concept"), Code("111099", "DCM", "Selected region")
_NO_UNITS = Code("1", "UCUM", "no units")
_MEASUREMENTS = {
    "confidence": (Code("confidence", SCHEME, CONFIDENCE), _NO_UNITS),
    "suspicion": (Code("suspicion", SCHEME, "Suspicion"), _NO_UNITS),
    "area_um2": (Code("42798000", "SCT", "Area"), Code("um2", "UCUM", "square micrometer")),
}
_MAY_BE_EMPTY = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex"),
    *("AccessionNumber", "StudyID", "StudyDate", "StudyTime", "FrameOfReferenceUID"),
)
_ROWS_AT_ONCE = 20_000


def annotations(
    source: Dataset,
    nuclei: pa.Table,
    colours: Mapping[str, str],
    *,
    series_uid: str,
    instance_uid: str,
    series_number: int,
    model_name: str,
    model_id: str,
    states: Mapping[str, str] | None = None,
) -> hd.SOPClass:
    """In the source's study. Apart from its dates and times, it is the same on a second making.

    Args:
        source: The header of level 0, in whose pixels the nuclei are.
        nuclei: `x`, `y`, `label` and `outline`. Any of `confidence`, `suspicion` and `area_um2` become measurements.
        colours: "#rrggbb", by class.
        model_name: Empty for what people marked.
        states: Of people's fields, by id. They are written as rectangles.
    """
    maker: dict[str, Any] = {"algorithm_type": "AUTOMATIC" if model_name else "MANUAL"}
    if model_name:
        family = Code("123110", "DCM", "Artificial Intelligence")
        maker["algorithm_identification"] = hd.AlgorithmIdentificationSequence(
            long_string(model_name), family, long_string(model_id)
        )
    groups = [*_nuclei(nuclei, colours), *_fields(states or {})] or [
        _rectangles(NONE_FOUND, np.array([[0, 0, source.TotalPixelMatrixColumns, source.TotalPixelMatrixRows]]))
    ]
    dataset = hd.ann.MicroscopyBulkSimpleAnnotations(
        source_images=[_decoded(source)],
        annotation_coordinate_type="2D",
        annotation_groups=[
            hd.ann.AnnotationGroup(number, derived_uid(instance_uid, str(number)), **group, **maker)
            for number, group in enumerate(groups, 1)
        ],
        series_instance_uid=series_uid,
        series_number=series_number,
        sop_instance_uid=instance_uid,
        instance_number=1,
        manufacturer="histoloop",
        manufacturer_model_name="histoloop",
        software_versions=__version__,
        device_serial_number=long_string(model_id) or "none",
        content_label="NUCLEI",
        series_description=long_string(f"Nuclei, research use: {model_name or 'marked by people'}"),
        specific_character_set="ISO_IR 192",
    )
    if "SpecimenDescriptionSequence" not in dataset:
        dataset.Laterality = ""
    scheme = Dataset()
    scheme.CodingSchemeDesignator, scheme.CodingSchemeName = SCHEME, "histoloop classes and measurements"
    dataset.CodingSchemeIdentificationSequence = [scheme]
    return dataset


def _decoded(source: Dataset) -> Dataset:
    slide = slide_identity(source)
    for keyword in _MAY_BE_EMPTY:
        slide.setdefault(keyword, "")
    return slide


def _nuclei(nuclei: pa.Table, colours: Mapping[str, str]) -> Iterator[dict[str, Any]]:
    pages = (nuclei.slice(start, _ROWS_AT_ONCE) for start in range(0, len(nuclei), _ROWS_AT_ONCE))
    shapes = [shape for page in pages for shape in Outlines.of(page).clockwise()]
    is_point = np.array([len(shape) == 1 for shape in shapes], bool)
    values = {name: nuclei[name].to_numpy() for name in _MEASUREMENTS if name in nuclei.column_names}
    for label in sorted(pc.unique(nuclei["label"]).to_pylist()):
        is_own, colour = pc.equal(nuclei["label"], label).to_numpy(), colours.get(label, "#808080")
        for kind, is_of_kind in ("POLYGON", ~is_point), ("POINT", is_point):
            if len(rows := np.flatnonzero(is_own & is_of_kind)):
                measurements = [
                    hd.ann.Measurements(name, values[column][rows], unit)
                    for column, (name, unit) in _MEASUREMENTS.items()
                    if column in values and not np.isnan(values[column][rows]).all()
                ]
                yield _group(label, _NUCLEUS, kind, [shapes[row] for row in rows.tolist()]) | {
                    "measurements": measurements or None,
                    "display_color": hd.color.CIELabColor.from_rgb(*bytes.fromhex(colour[1:])),
                }


def _fields(states: Mapping[str, str]) -> Iterator[dict[str, Any]]:
    for state in sorted(set(states.values())):
        yield _rectangles(FIELD_NAMES[state], rectangles_of([key for key, own in states.items() if own == state]))


def _rectangles(label: str, rectangles: np.ndarray[Any, Any]) -> dict[str, Any]:
    corners = rectangles[:, None, :2] + rectangles[:, None, 2:] * [(0, 0), (1, 0), (1, 1), (0, 1)]
    return _group(label, _REGION, "RECTANGLE", list(corners))


def _group(label: str, codes: tuple[Code, Code], kind: str, shapes: Sequence[Any]) -> dict[str, Any]:
    return {
        "label": long_string(label),
        "annotated_property_category": codes[0],
        "annotated_property_type": codes[1],
        "graphic_type": kind,
        "graphic_data": shapes,
    }
