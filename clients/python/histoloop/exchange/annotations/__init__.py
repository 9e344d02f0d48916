"""Annotation files. A new format is a module here, and a line below."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from xml.etree.ElementTree import Element

from shapely.errors import ShapelyError

from histoloop.errors import InvalidInput
from histoloop.exchange.annotations import asap, dicom, geojson, imagescope, labelme
from histoloop.exchange.annotations.drawing import Drawing
from histoloop.exchange.documents import parse_xml, read_bytes, read_json

_XML_ROOTS: dict[str, Callable[[Element], Drawing]] = {"ASAP_Annotations": asap.read, "Annotations": imagescope.read}


def _json(path: Path) -> Drawing:
    root = read_json(path)
    return labelme.read(root) if isinstance(root, dict) and "shapes" in root else geojson.read(root)


def _xml(path: Path) -> Drawing:
    root = parse_xml(read_bytes(path), path)
    if root.tag not in _XML_ROOTS:
        raise InvalidInput(f"{path} is XML of neither ASAP nor ImageScope. Export the annotations from one, or QuPath.")
    return _XML_ROOTS[root.tag](root)


READERS: dict[str, Callable[[Path], Drawing]] = {".geojson": _json, ".json": _json, ".xml": _xml, ".dcm": dicom.read}


def read_drawing(path: Path) -> Drawing:
    if path.suffix.lower() not in READERS:
        raise InvalidInput(
            f"{path} is not a kind of file that labels are read from. Give GeoJSON, ASAP or ImageScope XML, LabelMe "
            "JSON, DICOM ANN, a PNG or TIFF mask, a table, or a folder."
        )
    with reading(path):
        return READERS[path.suffix.lower()](path)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Makes a reader's stumbling over the file's structure an error that names the file."""
    try:
        yield
    except (LookupError, TypeError, ValueError, OverflowError, AttributeError, RecursionError, ShapelyError) as error:
        problem = f"{error} is missing" if isinstance(error, KeyError) else str(error)[:300]
        raise InvalidInput(
            f"{path} does not hold annotations as its format has them: {problem}. Export it again."
        ) from error
