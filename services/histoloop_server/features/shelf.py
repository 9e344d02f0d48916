"""Opens images wherever they are kept: in place, or as members that are fetched from the store."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from histoloop.errors import UnreadableFile
from histoloop.listing import file_name
from histoloop_server.features.images import files
from histoloop_server.features.images.sources.source import Source
from histoloop_server.image_file import ImageFile
from histoloop_server.storage.members import Gathered
from histoloop_server.storage.store import ObjectStore


class Shelf:
    def __init__(self, store: ObjectStore, scratch: Path) -> None:
        self._gather = lambda members: Gathered(store, scratch, members)
        self._slides = lru_cache(files.MOST_OPEN_SLIDES)(self._gather)

    def probe(self, path: str, members: str) -> ImageFile:
        if not members:
            return files.probe(Path(path))
        gathered, name = self._slides(members), file_name(path)
        found = files.probe(gathered.folder / name)
        return replace(found, path=path.removesuffix(name) + Path(found.path).name, modified_ns=0, members=members)

    @contextmanager
    def opened(self, file: ImageFile) -> Iterator[Source]:
        if file.members:
            # A tile must not push a slide out.
            gathered = (self._gather if file.is_tile else self._slides)(file.members)
            path = gathered.folder / file_name(file.path)
            file = replace(file, path=str(path), modified_ns=path.stat().st_mtime_ns)
        try:
            with files.opened(file) as source:
                yield source
        except UnreadableFile:
            files.forget(file.id)
            raise

    def clear(self) -> None:
        self._slides.cache_clear()
        files.forget_all()
