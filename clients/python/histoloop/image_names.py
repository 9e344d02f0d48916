"""Which of a folder's files are taken for images."""

import re
from collections.abc import Iterable
from pathlib import Path

_PICTURES = (".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp")
_SLIDES = (".avs", ".bif", ".btf", ".czi", ".dcm", ".dicom", ".mrxs", ".ndpi", ".qptiff", ".scn", ".svs", ".svslide")
# Some of these cannot be read. They are listed so that each is refused by name, and not passed over in silence.
_RARE = (".ims", ".isyntax", ".jp2", ".kfb", ".lif", ".nd2", ".sdpc", ".tf2", ".tf8", ".vms", ".vmu", ".vsi")
IMAGE_SUFFIXES = frozenset(_PICTURES + _SLIDES + _RARE)
DICOM_HEAD_BYTES = 132
# Values of ImageType.
DICOM_PHOTOGRAPHS = frozenset({"LABEL", "OVERVIEW", "THUMBNAIL"})
_COMPANION = re.compile(r"(.+?)[ _.-]+(label|macro|overview|thumbnail|thumb|preview|mask)", re.IGNORECASE)


def companions(names: Iterable[str]) -> dict[str, str]:
    """Of one folder's files, the pictures that belong to another image, each with what it is.

    Scanners and scripts save them beside a slide, and a label can show the patient's name.
    """
    images = [path for path in map(Path, names) if path.suffix.lower() in IMAGE_SUFFIXES]
    owners = {key.casefold().removesuffix(".ome"): image.name for image in images for key in (image.name, image.stem)}
    matches = ((image.name, _COMPANION.fullmatch(image.stem)) for image in images)
    return {
        name: f"It is the {match[2].lower()} of {owners[match[1].casefold()]}."
        for name, match in matches
        if match and match[1].casefold() in owners
    }


def is_image(path: Path) -> bool:
    return not path.name.startswith(".") and (path.suffix.lower() in IMAGE_SUFFIXES or is_dicom(path))


def is_dicom(path: Path) -> bool:
    try:
        if not (may_be_dicom(path.name) and path.is_file()):
            return False
        with path.open("rb") as file:
            return is_dicom_head(file.read(DICOM_HEAD_BYTES))
    except OSError:
        return False


def may_be_dicom(name: str) -> bool:
    """A PACS often names its files by number or by UID alone."""
    suffix = Path(name).suffix.lower()
    return (
        (suffix in ("", ".dcm", ".dicom") or suffix[1:].isdecimal()) and name != "DICOMDIR" and not name.startswith(".")
    )


def is_dicom_head(head: bytes) -> bool:
    return head[DICOM_HEAD_BYTES - 4 : DICOM_HEAD_BYTES] == b"DICM"
