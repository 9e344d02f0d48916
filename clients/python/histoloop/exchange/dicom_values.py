"""What the DICOM objects that we write take from their slide, and how users' text goes into them."""

import copy
import hashlib

from pydicom import Dataset
from pydicom.uid import VLWholeSlideMicroscopyImageStorage

SCHEME = "99HISTOLOOP"
_LONG_STRING_BYTES = 64
_FIRST_IMAGE_TAG = 0x0048_0000


def printable(text: str) -> str:
    return "".join(each if each.isprintable() else " " for each in text).strip() or "unnamed"


def long_string(text: str) -> str:
    """Fit for the LO value representation. Names that differ only past the cut stay apart."""
    encoded = printable(text).replace("\\", "/").encode()
    if len(encoded) <= _LONG_STRING_BYTES:
        return encoded.decode()
    return f"{encoded[: _LONG_STRING_BYTES - 7].decode(errors='ignore')}~{text_digest(text)[:6]}"


def text_digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()


def slide_identity(level: Dataset) -> Dataset:
    """Its patient, study and specimen, freed from its character set so that they can be written as UTF-8."""
    slide = copy.deepcopy(level[:_FIRST_IMAGE_TAG])
    slide.decode()
    slide.SOPClassUID = VLWholeSlideMicroscopyImageStorage
    return slide
