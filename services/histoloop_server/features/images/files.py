"""Identifies a file by content, and opens it again only if it has not changed."""

import hashlib
import json
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

from cachetools import LRUCache

from histoloop.errors import UnreadableFile
from histoloop_server.features.images.sources import dicom_series, open_source, tiled
from histoloop_server.features.images.sources.source import Source
from histoloop_server.image_file import LARGEST_TILE_PX, ImageFile

MOST_OPEN_SLIDES = 3

_open = LRUCache[tuple[str, str], Source](MOST_OPEN_SLIDES)
_opening = threading.Lock()


def probe(path: Path) -> ImageFile:
    """Every file of a slide that has several gives the same result, with the path of its level 0."""
    state = _state(path)
    if not state.st_size:
        raise UnreadableFile("It is empty. Copy it again.")
    # Which files a DICOM slide has depends on its folder.
    return _probe(path, state.st_size, state.st_mtime_ns, state.st_ctime_ns, _state(path.parent).st_mtime_ns)


@contextmanager
def opened(file: ImageFile) -> Iterator[Source]:
    path = Path(file.path)
    state = _state(path)
    # Hashing a slide takes seconds, so only a slide that has been touched is hashed again.
    touched = (state.st_size, state.st_mtime_ns) != (file.size_bytes, file.modified_ns)
    if (touched or file.is_tile) and probe(path).id != file.id:
        raise UnreadableFile("It has changed since it was added. Restore it, or add the original from where it is now.")
    if file.is_tile:
        with _accessing(), open_source(path) as source:
            yield source
        return
    # Some slides take long to open. One that is dropped from here closes when its last reader lets go of it.
    key = file.id, file.path
    with _opening, _accessing():
        if key not in _open:
            _open[key] = open_source(path)
        source = _open[key]
    yield source


def forget(image_id: str) -> None:
    """After one failed read, OpenSlide refuses every other."""
    with _opening:
        for key in [key for key in _open if key[0] == image_id]:
            del _open[key]


def forget_all() -> None:
    with _opening:
        _open.clear()
    tiled.cache.clear()
    for cache in (_probe, _digest, dicom_series.instances_in):
        cache.cache_clear()


@lru_cache(maxsize=65_536)
def _probe(path: Path, *state: int) -> ImageFile:
    with _accessing(), open_source(path) as source:
        parts = source.files or [path]
        states = [part.stat() for part in parts]
        digests = [_digest(part, each.st_size, each.st_ctime_ns) for part, each in zip(parts, states, strict=True)]
    is_tile = source.is_plain and max(source.width, source.height) <= LARGEST_TILE_PX
    mpp_x, mpp_y = (0.0, 0.0) if is_tile or not source.mpp else source.mpp
    return ImageFile(
        (digests[0] if len(digests) == 1 else hashlib.sha256("".join(digests).encode()).hexdigest())[:32],
        str(parts[0]),
        states[0].st_size,
        states[0].st_mtime_ns,
        source.width,
        source.height,
        is_tile,
        mpp_x,
        mpp_y,
        *source.bounds,
        json.dumps(source.dicom) if source.dicom else "",
    )


@lru_cache(maxsize=256)
def _digest(path: Path, *state: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _state(path: Path) -> os.stat_result:
    with _accessing():
        return path.stat()


@contextmanager
def _accessing() -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        raise UnreadableFile(
            "It is no longer there. If it has moved, add it from its new place; its labels are kept."
        ) from error
    except OSError as error:
        raise UnreadableFile(f"It cannot be opened ({error.strerror}). Check its permissions and its disk.") from error
