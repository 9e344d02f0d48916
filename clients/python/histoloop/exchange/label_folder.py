"""Which of a folder's files hold annotations."""

import re
from collections.abc import Iterable
from pathlib import Path

from histoloop.exchange import masks
from histoloop.exchange.annotations import READERS

NAME_ENDING = re.compile(r"[ _.-]+(masks?|labels?|annotations?)$", re.IGNORECASE)


def visible_files(folder: Path) -> list[Path]:
    visible = (file for file in folder.rglob("*") if not any(p.startswith(".") for p in file.relative_to(folder).parts))
    return sorted(file for file in visible if file.is_file())


def annotation_files(folder: Path, slides: Iterable[str]) -> tuple[list[Path], bool]:
    """The drawings and masks, and whether its subfolders hold anything else, as class folders would."""
    # Annotations often lie beside their slides, which are then no masks.
    own = {Path(slide).resolve() for slide in slides}
    files = visible_files(folder)
    drawn = [file for file in files if file.suffix.lower() in READERS and file.resolve() not in own]
    # A picture is no mask if outlines of its name were drawn on it, or if it is a tile in a class's folder.
    stems = {file.with_suffix("") for file in drawn}
    pictures = [file for file in files if file.suffix.lower() in masks.SUFFIXES and file.with_suffix("") not in stems]
    chosen = drawn + [
        f for f in pictures if f.resolve() not in own and (f.parent == folder or NAME_ENDING.search(f.stem))
    ]
    return chosen, any(file.parent != folder for file in set(files) - set(chosen))
