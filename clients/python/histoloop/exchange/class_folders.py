"""A folder with a subfolder of images for each class."""

import os
from pathlib import Path

from histoloop.errors import InvalidInput
from histoloop.image_names import companions, is_image


def read_class_folders(folder: Path) -> dict[str, str]:
    """Each image's class, by its path."""
    if not folder.is_dir():
        raise InvalidInput(f"{folder} is not a folder. Give one that has a subfolder of images for each class.")
    classes: dict[str, str] = {}
    for child in sorted(folder.iterdir()):
        if child.is_dir() and not child.name.startswith("."):
            for parent, below, names in os.walk(child):
                below[:] = sorted(name for name in below if not name.startswith("."))
                classes |= {
                    str(Path(parent, name)): child.name
                    for name in sorted(set(names) - set(companions(names)))
                    if is_image(Path(parent, name))
                }
    if not classes:
        raise InvalidInput(f"{folder} has no subfolder with images. Put each class's images in a folder of its name.")
    return classes
