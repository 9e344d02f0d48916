"""Which of a folder's files are taken for images."""

from pathlib import PurePath

_PICTURES = (".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp")
_SLIDES = (".avs", ".bif", ".czi", ".dcm", ".mrxs", ".ndpi", ".qptiff", ".scn", ".svs", ".svslide", ".vms", ".vmu")
IMAGE_SUFFIXES = frozenset(_PICTURES + _SLIDES)


def is_image_name(name: str) -> bool:
    return PurePath(name).suffix.lower() in IMAGE_SUFFIXES and not name.startswith(".")
