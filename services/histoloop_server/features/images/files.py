"""Opens a file as a source, identifies it by content, and notices when it has changed."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

from histoloop.errors import UnreadableFile
from histoloop_server.features.images.openslide_source import OpenSlideSource
from histoloop_server.features.images.plain_source import PlainSource
from histoloop_server.features.images.source import Source
from histoloop_server.image_file import LARGEST_TILE_PX, ImageFile

_NEVER_SLIDES = (".png", ".jpg", ".jpeg", ".bmp", ".webp")


def open_source(path: Path) -> Source:
    if path.suffix.lower() not in _NEVER_SLIDES and OpenSlideSource.recognises(path):
        return OpenSlideSource(path)
    return PlainSource(path)


def probe(path: Path) -> ImageFile:
    state = _state(path)
    if not state.st_size:
        raise UnreadableFile("It is empty. Copy it again.")
    return _probe(path, state.st_size, state.st_mtime_ns, state.st_ctime_ns)


def open_unchanged(file: ImageFile) -> Source:
    path = Path(file.path)
    state = _state(path)
    # Hashing a slide takes seconds, so only a slide that has been touched is hashed again.
    touched = (state.st_size, state.st_mtime_ns) != (file.size_bytes, file.modified_ns)
    if (touched or file.is_tile) and probe(path).id != file.id:
        raise UnreadableFile("It has changed since it was added. Restore it, or add the original from where it is now.")
    return open_source(path)


@lru_cache(maxsize=65_536)
def _probe(path: Path, size_bytes: int, modified_ns: int, changed_ns: int) -> ImageFile:
    with _accessing(), path.open("rb") as file, open_source(path) as source:
        identity = source.identity()
        content = hashlib.sha256(identity) if identity else hashlib.file_digest(file, "sha256")
    is_tile = source.is_plain and max(source.width, source.height) <= LARGEST_TILE_PX
    mpp = (0.0, 0.0) if is_tile or not source.mpp else source.mpp
    return ImageFile(
        content.hexdigest()[:32],
        str(path),
        size_bytes,
        modified_ns,
        source.width,
        source.height,
        is_tile,
        *mpp,
    )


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
