"""A result as DICOM files in its slide's study."""

import copy
from collections.abc import Sequence
from io import BytesIO

import highdicom as hd
from pydicom import Dataset
from pydicom.uid import VLWholeSlideMicroscopyImageStorage

from histoloop.errors import InvalidInput
from histoloop_server.hospital.dicom.grid import base_level, grid_for
from histoloop_server.hospital.dicom.identity import stamp
from histoloop_server.hospital.dicom.report import report
from histoloop_server.hospital.dicom.segmentation import segmentation
from histoloop_server.hospital.dicom.uncertainty_map import uncertainty_map
from histoloop_server.hospital.records import Patches, Result

_FIRST_IMAGE_TAG = 0x0048_0000


def result_objects(levels: Sequence[Dataset], result: Result, patches: Patches) -> list[bytes]:
    """The Segmentation, the report and the uncertainty map, as Part 10 files.

    Args:
        levels: The headers of the slide's VOLUME instances, in any order.
    """
    if result.measurements is None or not patches.classes:
        raise InvalidInput("A result with no measurements or no classes has no DICOM objects.")
    grid, slide = grid_for(levels, patches.rectangles), _decoded(base_level(levels))
    segments, uncertainty = segmentation(grid, result, patches), uncertainty_map(grid, result, patches)
    for image in segments, uncertainty:
        image.copy_specimen_information(slide)
    measurements = report(grid.sources, segments, result, result.measurements, patches.classes)
    return [_file(each, slide, result) for each in (segments, measurements, uncertainty)]


def _decoded(level: Dataset) -> Dataset:
    """Its patient, study and specimen, freed from its character set so that they can be written as UTF-8."""
    slide = copy.deepcopy(level[:_FIRST_IMAGE_TAG])
    slide.decode()
    slide.SOPClassUID = VLWholeSlideMicroscopyImageStorage
    return slide


def _file(dataset: hd.SOPClass, slide: Dataset, result: Result) -> bytes:
    dataset.copy_patient_and_study_information(slide)
    stamp(dataset, result)
    with BytesIO() as file:
        dataset.save_as(file, enforce_file_format=True)
        return file.getvalue()
