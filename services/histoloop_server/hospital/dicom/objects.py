"""A result as DICOM files in its slide's study."""

from collections.abc import Mapping, Sequence
from io import BytesIO

import highdicom as hd
import pyarrow as pa
from pydicom import Dataset

from histoloop.errors import InvalidInput
from histoloop.exchange.dicom_values import slide_identity
from histoloop.exchange.nuclei.dicom import annotations
from histoloop_server.hospital.dicom.cell_report import cell_report
from histoloop_server.hospital.dicom.gallery_image import gallery_image
from histoloop_server.hospital.dicom.grid import base_level, grid_for, source_of
from histoloop_server.hospital.dicom.identity import instance_arguments, stamp
from histoloop_server.hospital.dicom.report import report
from histoloop_server.hospital.dicom.segmentation import segmentation
from histoloop_server.hospital.dicom.uncertainty_map import uncertainty_map
from histoloop_server.hospital.records import Counts, Measurements, Patches, Result


def result_objects(levels: Sequence[Dataset], result: Result, patches: Patches) -> list[bytes]:
    """The Segmentation, the report and the uncertainty map, as Part 10 files.

    Args:
        levels: The headers of the slide's VOLUME instances, in any order.
    """
    if not isinstance(result.measurements, Measurements) or not patches.classes:
        raise InvalidInput("A result with no measurements or no classes has no DICOM objects.")
    grid, slide = grid_for(levels, patches.rectangles), slide_identity(base_level(levels))
    segments, uncertainty = segmentation(grid, result, patches), uncertainty_map(grid, result, patches)
    for image in segments, uncertainty:
        image.copy_specimen_information(slide)
    measurements = report(grid.sources, segments, result, result.measurements, patches.classes)
    return [_file(each, slide, result) for each in (segments, measurements, uncertainty)]


def cell_objects(
    levels: Sequence[Dataset], result: Result, nuclei: pa.Table | None, colours: Mapping[str, str]
) -> list[bytes]:
    """The report, the gallery if there is one, and the nuclei if there are any."""
    if not isinstance(counts := result.measurements, Counts):
        raise InvalidInput("A result with no counts has no DICOM objects of cells.")
    source, slide = source_of(base := base_level(levels)), slide_identity(base)
    found: list[hd.SOPClass] = [cell_report(source, slide, result, counts)]
    if counts.gallery:
        found.append(gallery_image(source, result, counts.gallery))
        found[-1].copy_specimen_information(slide)
    if nuclei is not None:
        found.append(_annotations(source, result, nuclei, colours))
    return [_file(each, slide, result) for each in found]


def _annotations(source: Dataset, result: Result, nuclei: pa.Table, colours: Mapping[str, str]) -> hd.SOPClass:
    own = instance_arguments(result, "Nuclei", 9004)
    found = annotations(
        source,
        nuclei,
        colours,
        series_uid=own["series_instance_uid"],
        instance_uid=own["sop_instance_uid"],
        series_number=own["series_number"],
        model_name=result.model_name,
        model_id=result.model_id,
    )
    found.SeriesDescription, found.ContentQualification = own["series_description"], own["content_qualification"]
    found.SpecificCharacterSet = own["specific_character_set"]
    return found


def _file(dataset: hd.SOPClass, slide: Dataset, result: Result) -> bytes:
    dataset.copy_patient_and_study_information(slide)
    stamp(dataset, result)
    with BytesIO() as file:
        dataset.save_as(file, enforce_file_format=True)
        return file.getvalue()
