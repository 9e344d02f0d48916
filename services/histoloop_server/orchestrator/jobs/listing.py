"""From the paths that a user gave to the files that a job reads."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from histoloop.image_names import IMAGE_SUFFIXES, companions, is_image
from histoloop.transport.embedded import DATABASE_FILE
from histoloop_server.orchestrator.images import Image
from histoloop_server.orchestrator.jobs.records import Input, Source
from histoloop_server.orchestrator.manifest import Manifest
from histoloop_server.storage.store import STORE_FOLDER


def list_inputs(sources: Sequence[Source], manifest: Manifest, pooled: Sequence[Image]) -> list[Input]:
    found = [item for source in sources for item in _expand(source)]
    # A pooled file that has gone may be one of these, moved.
    kept = [image.file.path for image in pooled if os.path.exists(image.file.path)]  # noqa: PTH110
    ambiguous = manifest.ambiguities([*(item.path for item in found if item.path), *kept])
    return [replace(_with_row(item, manifest, ambiguous), position=position) for position, item in enumerate(found)]


def _with_row(item: Input, manifest: Manifest, ambiguous: Mapping[str, str]) -> Input:
    row = manifest.row_of(item.path)
    if row is None:
        return item
    if row.key in ambiguous:
        return item.failed(ambiguous[row.key])
    if row.mpp and not (item.given_mpp and item.overrides_mpp):
        item = replace(item, given_mpp=row.mpp, overrides_mpp=True, mpp_origin="manifest")
    return replace(item, row_key=row.key, region_key=item.region_key or row.region_key)


def _expand(source: Source) -> list[Input]:
    root = Path(source.path)
    if not os.path.isdir(root):  # noqa: PTH112 - Path.is_dir raises where permission is lacking.
        return [replace(_file(root, source.given, source.mpp), overrides_mpp=True, region_key=source.region_key)]
    if source.region_key:
        return [Input(0, source.given).failed("A region belongs to one slide. For a folder, list them in a manifest.")]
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
    belonging = companions(entry.name for entry in entries)
    for entry in entries:
        name = os.path.join(given, entry.name)  # noqa: PTH118 - Path would drop a leading "./".
        if entry.name.startswith(".") or (is_workspace and entry.name == STORE_FOLDER):
            continue
        if entry.is_dir():
            yield from _walk(Path(entry.path), name, mpp, above | {real})
        elif entry.name in belonging:
            yield Input(0, _printable(name), "duplicate", _printable(belonging[entry.name]))
        elif is_image(Path(entry.path)):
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
