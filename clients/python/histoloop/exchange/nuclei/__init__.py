"""Nuclei in and out of files. A new format is a module here with a `write`, and a line below."""

import importlib
from collections.abc import Iterable
from pathlib import Path

from histoloop.cells.field import Field
from histoloop.errors import InvalidInput
from histoloop.exchange.nuclei.sheets import Export, of_detections, of_fields
from histoloop.exchange.results import Results
from histoloop.pictures import Pictures
from histoloop.records import ImageInfo

# Named and not imported, as highdicom takes a second to load.
_WRITERS = {
    "csv": "table.write_csv",
    "parquet": "table.write_parquet",
    "coco": "coco.write",
    "geojson": "geojson.write",
    "labelme": "labelme.write",
    "dicom": "dicom_files.write",
}
_BY_SUFFIX = {".csv": "csv", ".parquet": "parquet", ".geojson": "geojson", ".dcm": "dicom"}


def export_nuclei(results: Results, path: Path, format: str | None) -> list[Path]:
    """What a detector found."""
    return _write(_writer(path, format), of_detections(results), path)


def export_fields(
    fields: Iterable[Field], images: Iterable[ImageInfo], pictures: Pictures, path: Path, format: str | None
) -> list[Path]:
    """What people marked. The fields come by image."""
    return _write(_writer(path, format), of_fields(fields, list(images), pictures), path)


def _writer(path: Path, format: str | None) -> str:
    if (kind := format or _BY_SUFFIX.get(path.suffix.lower())) not in _WRITERS:
        cause = f"cannot be written as {format!r}" if format else "has a name that does not tell its format"
        raise InvalidInput(f"{path} {cause}. Give one of the formats {', '.join(_WRITERS)}.")
    return _WRITERS[kind]


def _write(writer: str, export: Export, path: Path) -> list[Path]:
    module, function = writer.split(".")
    return list(getattr(importlib.import_module(f"{__name__}.{module}"), function)(export, path))
