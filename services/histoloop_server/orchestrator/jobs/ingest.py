"""Reads a job's pending files and embeds what has not been embedded before. An `add` job also pools them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from histoloop.errors import UnreadableFile
from histoloop_server.arrays import Integers, Mask
from histoloop_server.image_file import ImageFile, Regions
from histoloop_server.orchestrator import images, projects
from histoloop_server.orchestrator.cut import NO_ENCODER, shard_key
from histoloop_server.orchestrator.database.engine import chunks
from histoloop_server.orchestrator.fan_out import in_order
from histoloop_server.orchestrator.images import Image, Part
from histoloop_server.orchestrator.jobs import records
from histoloop_server.orchestrator.jobs.admission import Admission, Work
from histoloop_server.orchestrator.jobs.records import Attempt, Input
from histoloop_server.orchestrator.patch_id import image_keys_of, patch_keys
from histoloop_server.orchestrator.workers.stubs import SHARDS_PER_REPLICA
from histoloop_server.orchestrator.workers.worker import Crashed
from histoloop_server.orchestrator.workspace import Workspace

# Stored parts are numbered by this, so changing it needs a new plan version.
SHARD_PATCHES = 512
_FILES_PER_RUN = 4 * SHARD_PATCHES
_BYTES_PER_RUN = 256 << 20
_TURNED_SHARE = 1 / 8
_MOST_TURNED_PER_SLIDE = 96
CRASHED = "Reading it crashed the image reader. It is probably damaged: copy or export it again."


class Ingest:
    def __init__(self, workspace: Workspace, attempt: Attempt) -> None:
        self._workspace = workspace
        self._attempt = attempt
        self._job = attempt.job()
        self._cut = self._job.cut
        self._admission = Admission(self._job)
        self._pool_id = self._admission.pool_id
        # Of each slide in hand: its patches so far, and their share.
        self._partial: dict[tuple[str, str], tuple[int, float]] = {}

    def run(self) -> None:
        start = 0
        while run := self._next_run(start):
            start = run[-1].position + 1
            size = -(-len(run) // self._replicas())
            with in_order(self._probe, chunks(run, size), self._replicas) as probed:
                files = [file for some in probed for file in some]
            with self._attempt.write() as connection:
                work = self._admission.admit(connection, run, files)
                if self._job.kind == "detect":
                    self._admission.finish(connection, work)
                    continue
            self._embed_tiles([each for each in work if each.image.file.is_tile])
            # A slide for each replica, so that each fetches its own; and one more, whose survey fills the gaps.
            slides = [each for each in work if not each.image.file.is_tile]
            with in_order(self._embed_slide, slides, lambda: self._replicas() + (self._replicas() > 1)) as done:
                list(done)

    def _replicas(self) -> int:
        return max(1, self._workspace.features.process.count)

    def _shards(self) -> int:
        return SHARDS_PER_REPLICA * self._replicas()

    def _next_run(self, start: int) -> list[Input]:
        """Many small files, or a large one for each replica."""
        with self._workspace.database.read() as connection:
            pending = records.inputs(connection, self._job.id, "pending", start, _FILES_PER_RUN * self._replicas())
        fitting = np.searchsorted(np.cumsum([item.size_bytes for item in pending]), _BYTES_PER_RUN * self._replicas())
        return pending[: max(self._replicas(), int(fitting))]

    def _probe(self, items: Sequence[Input]) -> list[ImageFile | str]:
        try:
            return self._workspace.features.probe([item.path for item in items], [item.members for item in items])
        except Crashed:
            half = len(items) // 2
            return self._probe(items[:half]) + self._probe(items[half:]) if half else [CRASHED]

    def _embed(
        self, regions: Sequence[Regions], patches_in_image: int, key: str
    ) -> tuple[str, Integers | dict[int, str]]:
        """The key that it is stored under, if any; and the quality scores, or else the failures."""
        if self._cut.encoder_id == NO_ENCODER:
            return "", np.zeros((sum(len(each.rectangles) for each in regions), 4), np.uint8)
        return key, self._workspace.features.embed(regions, _turned(regions, patches_in_image), self._cut, key)

    def _embed_tiles(self, work: Sequence[Work]) -> None:
        with self._attempt.write() as connection:
            stored = images.stored_parts(connection, self._cut.encoder_id, [each.image.file.id for each in work])
            self._admission.finish(connection, [each for each in work if (each.image.file.id, 0) in stored])
        new = [each for each in work if (each.image.file.id, 0) not in stored]
        with in_order(self._embed_pack, chunks(new, SHARD_PATCHES), self._shards) as done:
            list(done)

    def _embed_pack(self, work: Sequence[Work]) -> None:
        tiles = [each.image.file for each in work]
        regions = [Regions(tile, np.array([[0, 0, tile.width, tile.height]], np.int32)) for tile in tiles]
        try:
            key, result = self._embed(regions, 1, self._cut.pack_key(tiles))
        except Crashed:
            if half := len(work) // 2:
                self._embed_pack(work[:half])
                self._embed_pack(work[half:])
                return
            result = {0: CRASHED}
        with self._attempt.write() as connection:
            if not isinstance(result, dict):
                parts = [_part(each.image, 0, key, i, regions[i].rectangles, result[i]) for i, each in enumerate(work)]
                images.add_parts(connection, parts)
                self._admission.finish(connection, work)
                return
            for index, cause in result.items():
                self._admission.abandon(connection, work[index], cause)
        if rest := [each for index, each in enumerate(work) if index not in result]:
            self._embed_pack(rest)

    def _embed_slide(self, work: Work) -> None:
        try:
            rectangles = self._workspace.features.plan(work.image.file, work.image.region_key, self._cut)
            work = replace(work, image=replace(work.image, patches=len(rectangles)))
            self._embed_shards(work.image, rectangles)
        except (UnreadableFile, Crashed) as error:
            with self._attempt.write() as connection:
                self._partial.pop((work.image.file.id, work.image.cut_id), None)
                self._admission.abandon(connection, work, CRASHED if isinstance(error, Crashed) else str(error))
        else:
            with self._attempt.write() as connection:
                self._partial.pop((work.image.file.id, work.image.cut_id), None)
                self._admission.finish(connection, [work])

    def _embed_shards(self, image: Image, rectangles: Integers) -> None:
        file = image.file
        with self._attempt.write() as connection:
            stored = images.stored_parts(connection, image.cut_id, [file.id])
            self._admission.begin(connection, image)

        def embed(number: int) -> Part:
            regions = Regions(file, rectangles[number * SHARD_PATCHES :][:SHARD_PATCHES])
            key, result = self._embed([regions], len(rectangles), shard_key(file.id, image.cut_id, number))
            if isinstance(result, dict):
                raise UnreadableFile(result[0])
            return _part(image, number, key, 0, regions.rectangles, result)

        missing = [n for n in range(-(-len(rectangles) // SHARD_PATCHES)) if (file.id, n) not in stored]
        with in_order(embed, missing, self._shards) as parts:
            for count, part in enumerate(parts, len(stored) + 1):
                patches = min(count * SHARD_PATCHES, len(rectangles))
                with self._attempt.write() as connection:
                    images.add_parts(connection, [part])
                    self._partial[file.id, image.cut_id] = patches, patches / len(rectangles)
                    so_far, share = map(sum, zip(*self._partial.values(), strict=True))
                    records.update(connection, self._job.id, partial_share=share, partial_patches=so_far)
                    if self._pool_id:
                        projects.touch_pool(connection, self._pool_id)


def _turned(regions: Sequence[Regions], patches_in_image: int) -> Mask:
    """The patches that come first in any pool's order, and so are in its bank."""
    image_keys = np.repeat(
        image_keys_of([each.file.id for each in regions]), [len(each.rectangles) for each in regions]
    )
    keys = patch_keys(image_keys, np.concatenate([each.rectangles for each in regions]))
    return np.asarray(keys < 2.0**64 * min(_TURNED_SHARE, _MOST_TURNED_PER_SLIDE / patches_in_image))


def _part(image: Image, number: int, key: str, first_row: int, rectangles: Integers, quality: Integers) -> Part:
    return Part(
        image.file.id, image.cut_id, number, key, first_row, rectangles.astype("<i4").tobytes(), quality.tobytes()
    )
