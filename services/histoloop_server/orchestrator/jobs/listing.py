"""From the paths that a user gave to the files that a job reads."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from histoloop.image_names import IMAGE_SUFFIXES, is_image_name
from histoloop.transport.embedded import DATABASE_FILE
from histoloop_server.orchestrator.jobs.records import Input, Source
from histoloop_server.storage.store import STORE_FOLDER


def list_inputs(sources: Sequence[Source]) -> list[Input]:
    found = (item for source in sources for item in _expand(source))
    return [replace(item, position=position) for position, item in enumerate(found)]


def _expand(source: Source) -> list[Input]:
    root = Path(source.path)
    if not os.path.isdir(root):  # noqa: PTH112 - Path.is_dir raises where permission is lacking.
        return [replace(_file(root, source.given, source.mpp), overrides_mpp=True)]
    suffixes = ", ".join(sorted(IMAGE_SUFFIXES))
    empty = Input(0, source.given).failed(f"The folder holds no images. Their names must end in one of: {suffixes}.")
    return list(_walk(root, source.given, source.mpp, frozenset())) or [empty]


def _walk(folder: Path, given: str, mpp: float, above: frozenset[Path]) -> Iterator[Input]:
    # Links are followed, but not round in a circle.
    if (real := folder.resolve()) in above:
        return
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError as error:
        yield Input(0, _printable(given)).failed(
            f"The folder cannot be listed ({error.strerror}). Check its permissions."
        )
        return
    is_workspace = any(entry.name == DATABASE_FILE for entry in entries)
    for entry in entries:
        name = os.path.join(given, entry.name)  # noqa: PTH118 - Path would drop a leading "./".
        if entry.name.startswith(".") or (is_workspace and entry.name == STORE_FOLDER):
            continue
        if entry.is_dir():
            yield from _walk(Path(entry.path), name, mpp, above | {real})
        elif is_image_name(entry.name):
            yield _file(Path(entry.path), name, mpp)


def _file(path: Path, given: str, mpp: float) -> Input:
    item = Input(0, _printable(given), given_mpp=mpp)
    if item.source != given:
        return item.failed("Its name is not valid UTF-8. Rename it.")
    item = replace(item, path=str(path))
    try:
        size_bytes = path.stat().st_size
    except OSError as error:
        return item.failed(f"It cannot be opened ({error.strerror}). Check the path.")
    return (
        replace(item, size_bytes=size_bytes) if path.is_file() else Input(0, given).failed("It is not a regular file.")
    )


def _printable(name: str) -> str:
    return name.encode(errors="replace").decode()
