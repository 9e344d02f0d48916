"""Reads a job's pending files and embeds what has not been embedded before. An `add` job also pools them."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

import numpy as np
import sqlalchemy as sa

from histoloop.errors import Unavailable, UnreadableFile
from histoloop_server.arrays import Integers
from histoloop_server.image_file import ImageFile, Regions
from histoloop_server.orchestrator import images, labels, projects
from histoloop_server.orchestrator.database.engine import chunks
from histoloop_server.orchestrator.images import Image, Part
from histoloop_server.orchestrator.jobs import records
from histoloop_server.orchestrator.jobs.records import Attempt, Input
from histoloop_server.orchestrator.jobs.scale import scaled_image
from histoloop_server.orchestrator.workspace import Workspace

Item = TypeVar("Item")
Result = TypeVar("Result")

# Stored parts are numbered by this, so changing it needs a new plan version.
SHARD_PATCHES = 512
_FILES_PER_RUN = 4 * SHARD_PATCHES
_BYTES_PER_RUN = 256 << 20
# One shard waits at the worker, so that its cores never do.
_SHARDS_IN_FLIGHT = 2
_CRASHED = "Reading it crashed the image reader. It is probably damaged: copy or export it again."


@dataclass(frozen=True)
class _Work:
    """One image, and the inputs that have its content."""

    image: Image
    items: list[Input]


class Ingest:
    def __init__(self, workspace: Workspace, attempt: Attempt) -> None:
        self._workspace = workspace
        self._attempt = attempt
        self._job = attempt.job()
        self._cut = self._job.cut
        self._pool_id = self._job.project_id if self._job.kind == "add" else None

    def run(self) -> None:
        start = 0
        while run := self._next_run(start):
            start = run[-1].position + 1
            work = self._admit(run, self._probe([item.path for item in run]))
            self._embed_tiles([each for each in work if each.image.file.is_tile])
            for each in work:
                if not each.image.file.is_tile:
                    self._embed_slide(each)

    def _next_run(self, start: int) -> list[Input]:
        """Many small files, or one large one."""
        with self._workspace.database.read() as connection:
            pending = records.inputs(connection, self._job.id, "pending", start, _FILES_PER_RUN)
        fitting = np.searchsorted(np.cumsum([item.size_bytes for item in pending]), _BYTES_PER_RUN)
        return pending[: max(1, int(fitting))]

    def _probe(self, paths: Sequence[str]) -> list[ImageFile | str]:
        try:
            return self._workspace.features.probe(paths)
        except Unavailable:
            half = len(paths) // 2
            return self._probe(paths[:half]) + self._probe(paths[half:]) if half else [_CRASHED]

    def _admit(self, run: Sequence[Input], files: Sequence[ImageFile | str]) -> list[_Work]:
        """Settles the files that are unreadable or in the pool already, and gives the rest."""
        settled: list[Input] = []
        work: dict[tuple[str, str], _Work] = {}
        with self._attempt.write() as connection:
            ids = [file.id for file in files if isinstance(file, ImageFile)]
            known = images.find(connection, self._job.project_id, ids) if self._job.project_id else {}
            for item, file in zip(run, files, strict=True):
                try:
                    if isinstance(file, str):
                        raise UnreadableFile(file)
                    old = known.get(file.id)
                    image = scaled_image(item, file, old, self._cut)
                    if (
                        old
                        and self._pool_id
                        and (repeat := self._as_repeat(connection, self._pool_id, item, image, old))
                    ):
                        settled.append(repeat)
                    else:
                        work.setdefault((file.id, image.cut_id), _Work(image, [])).items.append(item)
                except UnreadableFile as error:
                    settled.append(item.failed(str(error)))
            records.settle(connection, self._job.id, settled)
        return list(work.values())

    def _as_repeat(
        self, connection: sa.Connection, pool_id: str, item: Input, image: Image, old: Image
    ) -> Input | None:
        if image.file.mpp_x != old.file.mpp_x:
            if labels.image_has_events(connection, pool_id, old.file.id):
                raise UnreadableFile(
                    f"It is in the project at {old.file.mpp_x:g} µm per pixel, with labels that another scale would "
                    "orphan. Add it to a new project."
                )
            return None
        if not old.complete:
            return None
        if _is_in_place(old.file):
            return item.repeats(old, f"It is in the project already, as {old.source}.")
        images.put(connection, pool_id, [replace(old, file=image.file, source=image.source)])
        return item.repeats(old, f"It was in the project as {old.source}, and is now read from here.")

    def _embed_tiles(self, work: Sequence[_Work]) -> None:
        with self._attempt.write() as connection:
            stored = images.stored_parts(connection, self._cut.encoder_id, [each.image.file.id for each in work])
            self._finish(connection, [each for each in work if (each.image.file.id, 0) in stored])
        new = [each for each in work if (each.image.file.id, 0) not in stored]
        with _in_flight(self._embed_pack, list(chunks(new, SHARD_PATCHES))) as done:
            list(done)

    def _embed_pack(self, work: Sequence[_Work]) -> None:
        tiles = [each.image.file for each in work]
        regions = [Regions(tile, np.array([[0, 0, tile.width, tile.height]], np.int32)) for tile in tiles]
        key = self._cut.pack_key(tiles)
        try:
            failures = self._workspace.features.embed(regions, self._cut, key)
        except Unavailable:
            if half := len(work) // 2:
                self._embed_pack(work[:half])
                self._embed_pack(work[half:])
                return
            failures = {0: _CRASHED}
        with self._attempt.write() as connection:
            if not failures:
                images.add_parts(connection, [self._part(each, 0, key, row) for row, each in enumerate(regions)])
                self._finish(connection, work)
                return
            failed = [item.failed(cause) for index, cause in failures.items() for item in work[index].items]
            records.settle(connection, self._job.id, failed)
        if rest := [each for index, each in enumerate(work) if index not in failures]:
            self._embed_pack(rest)

    def _embed_slide(self, work: _Work) -> None:
        file = work.image.file
        try:
            rectangles = self._workspace.features.plan(file, self._cut)
            work = replace(work, image=replace(work.image, patches=len(rectangles)))
            self._embed_shards(work.image, rectangles)
        except (UnreadableFile, Unavailable) as error:
            with self._attempt.write() as connection:
                self._abandon(connection, work, _CRASHED if isinstance(error, Unavailable) else str(error))
        else:
            with self._attempt.write() as connection:
                self._finish(connection, [work])

    def _embed_shards(self, image: Image, rectangles: Integers) -> None:
        file = image.file
        with self._attempt.write() as connection:
            stored = images.stored_parts(connection, image.cut_id, [file.id])
            if self._pool_id:
                images.put(connection, self._pool_id, [image])

        def embed(number: int) -> Part:
            regions = Regions(file, rectangles[number * SHARD_PATCHES :][:SHARD_PATCHES])
            key = self._cut.shard_key(file, number)
            if failures := self._workspace.features.embed([regions], self._cut, key):
                raise UnreadableFile(failures[0])
            return self._part(regions, number, key, 0)

        missing = [n for n in range(-(-len(rectangles) // SHARD_PATCHES)) if (file.id, n) not in stored]
        with _in_flight(embed, missing) as parts:
            for count, part in enumerate(parts, len(stored) + 1):
                patches = min(count * SHARD_PATCHES, len(rectangles))
                with self._attempt.write() as connection:
                    images.add_parts(connection, [part])
                    records.update(
                        connection,
                        self._job.id,
                        partial_share=patches / len(rectangles),
                        partial_patches=patches,
                    )
                    if self._pool_id:
                        projects.touch_pool(connection, self._pool_id)

    def _part(self, regions: Regions, number: int, key: str, first_row: int) -> Part:
        rectangles = regions.rectangles.astype("<i4").tobytes()
        return Part(regions.file.id, self._cut.id(regions.file), number, key, first_row, rectangles)

    def _finish(self, connection: sa.Connection, work: Sequence[_Work]) -> None:
        settled = []
        for each in work:
            settled.append(each.items[0].done(each.image))
            # A pool holds a patch once, but every file that is predicted gets its rows.
            same = f"It has the same content as {each.image.source}."
            settled += [
                item.repeats(each.image, same) if self._pool_id else item.done(each.image) for item in each.items[1:]
            ]
        if self._pool_id:
            images.put(connection, self._pool_id, [replace(each.image, complete=True) for each in work])
        records.settle(connection, self._job.id, settled)

    def _abandon(self, connection: sa.Connection, work: _Work, cause: str) -> None:
        image_id = work.image.file.id
        if self._pool_id and (pooled := images.find(connection, self._pool_id, [image_id]).get(image_id)):
            if labels.image_has_events(connection, self._pool_id, image_id):
                cause += " The part that was read stays in the pool, as it has labels."
            elif not pooled.complete:
                images.remove(connection, self._pool_id, [image_id])
        records.settle(connection, self._job.id, [item.failed(cause) for item in work.items])


@contextmanager
def _in_flight(work: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Iterator[Result]]:
    """The results in order. Leaving the block drops the work that has not begun."""
    threads = ThreadPoolExecutor(_SHARDS_IN_FLIGHT)
    try:
        yield threads.map(work, items)
    finally:
        threads.shutdown(cancel_futures=True)


def _is_in_place(file: ImageFile) -> bool:
    try:
        state = Path(file.path).stat()
    except OSError:
        return False
    return (state.st_size, state.st_mtime_ns) == (file.size_bytes, file.modified_ns)
