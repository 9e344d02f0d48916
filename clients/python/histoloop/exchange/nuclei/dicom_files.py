"""A DICOM ANN file for each image: in a DICOM slide's own study, and otherwise in one that stands for the image."""

import warnings
from pathlib import Path

import pyarrow as pa
import pydicom
from pydicom import Dataset
from pydicom.uid import generate_uid

from histoloop.errors import InputWarning
from histoloop.exchange.dicom_values import long_string
from histoloop.exchange.nuclei.dicom import annotations
from histoloop.exchange.nuclei.marks import derived_uid, image_uid
from histoloop.exchange.nuclei.sheets import Export
from histoloop.image_names import is_dicom
from histoloop.records import ImageInfo
from histoloop.replacing import replacing

_SERIES_NUMBER = 900


def write(export: Export, path: Path) -> list[Path]:
    colours, written = export.results.pictures.colours(), []
    for sheet, target in export.targets(path, ".dcm"):
        nuclei = pa.concat_tables([export.schema.empty_table(), *sheet.pages])
        first: dict[str, str] = next(iter(nuclei.slice(0, 1).to_pylist()), {})
        dataset = annotations(
            _level_0(sheet.image),
            nuclei,
            colours,
            series_uid=generate_uid(None),
            instance_uid=generate_uid(None),
            series_number=_SERIES_NUMBER,
            model_name="" if sheet.states else first.get("model") or "histoloop",
            model_id="" if sheet.states else first.get("model_id") or "unknown",
            states=sheet.states,
        )
        with replacing(target) as partial:
            dataset.save_as(partial, enforce_file_format=True)
        written.append(target)
    return written


def _level_0(image: ImageInfo) -> Dataset:
    uids = [uid for uid, factor in image.dicom.get("downsamples", {}).items() if factor == 1]
    if uids:
        source = Path(image.source)
        for file in filter(is_dicom, [source, *(source if source.is_dir() else source.parent).glob("*")]):
            header: Dataset = pydicom.dcmread(file, stop_before_pixels=True)
            if header.get("SOPInstanceUID") in uids and header.get("StudyInstanceUID"):
                return header
        warnings.warn(
            f"The annotations of {image.source} are in a study of their own, as its study cannot be read here. "
            "Export them where the slide's files are.",
            InputWarning,
            stacklevel=5,
        )
    header, uid = Dataset(), uids[0] if uids else image_uid(image.id)
    header.SOPInstanceUID, header.PatientID = uid, image.patient and long_string(image.patient)
    header.StudyInstanceUID, header.SeriesInstanceUID = derived_uid(uid, "study"), derived_uid(uid, "series")
    header.TotalPixelMatrixColumns, header.TotalPixelMatrixRows = image.width, image.height
    return header
