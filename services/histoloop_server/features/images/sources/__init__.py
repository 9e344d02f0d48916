"""Every kind of image behind one interface. A new kind is a module here, and a line in `SOURCES`."""

from pathlib import Path

from histoloop.errors import UnreadableFile
from histoloop.image_names import DICOM_HEAD_BYTES
from histoloop_server.features.images.sources.dicom import DicomSource
from histoloop_server.features.images.sources.picture import PictureSource
from histoloop_server.features.images.sources.scanner import ScannerSource
from histoloop_server.features.images.sources.source import Source, check_size, decoding
from histoloop_server.features.images.sources.tiff import TiffSource

# The first that takes a file reads it.
SOURCES: tuple[type[Source], ...] = (DicomSource, TiffSource, ScannerSource, PictureSource)


def open_source(path: Path) -> Source:
    with path.open("rb") as file:
        head = file.read(DICOM_HEAD_BYTES)
    with decoding():
        source = next(filter(None, (kind.try_open(path, head) for kind in SOURCES)), None)
    if source is None:
        raise UnreadableFile(
            "It is not a slide or a picture in a format that histoloop reads. If it should be, it is damaged: copy it "
            "again. Otherwise convert it to OME-TIFF."
        )
    check_size(source.width, source.height)
    return source
