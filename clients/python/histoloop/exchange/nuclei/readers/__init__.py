"""Files of nuclei. Each comes to a drawing for each of its pictures, in which a shape is a nucleus or a field."""

from collections.abc import Callable, Sequence
from pathlib import Path

from histoloop.errors import InvalidInput
from histoloop.exchange.annotations import read_drawing, reading
from histoloop.exchange.annotations.drawing import Drawing
from histoloop.exchange.documents import read_json
from histoloop.exchange.nuclei.readers import coco, dicom, geojson, labelme, table
from histoloop.exchange.table_reader import SUFFIXES


def _json(path: Path) -> Sequence[Drawing]:
    root = read_json(path)
    if isinstance(root, dict) and "images" in root:
        return coco.read(root)
    return [labelme.read(root) if isinstance(root, dict) and "shapes" in root else geojson.read(root)]


READERS: dict[str, Callable[[Path], Sequence[Drawing]]] = {
    ".geojson": _json,
    ".json": _json,
    ".xml": lambda path: [read_drawing(path)],
    ".dcm": dicom.read,
    **dict.fromkeys(SUFFIXES, table.read),
}


def read_nuclei(path: Path) -> Sequence[Drawing]:
    if path.suffix.lower() not in READERS:
        raise InvalidInput(
            f"{path} is not a kind of file that nuclei are read from. Give GeoJSON, LabelMe or COCO JSON, DICOM ANN, "
            "ImageScope or ASAP XML, a table, or a folder."
        )
    with reading(path):
        return READERS[path.suffix.lower()](path)
