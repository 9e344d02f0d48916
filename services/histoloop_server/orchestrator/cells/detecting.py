"""What a `detect` job does once its files have been probed."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import sqlalchemy as sa

from histoloop.errors import JobFailed, UnreadableFile
from histoloop.transport.messages import joined, table
from histoloop_server.arrays import Floats, Integers, Mask, Pixels
from histoloop_server.image_file import Regions
from histoloop_server.nuclei import Nuclei
from histoloop_server.orchestrator.cells.detectors import Detector
from histoloop_server.orchestrator.cells.tables import nuclei_table
from histoloop_server.orchestrator.cells.tiling import TILE_PX, Tiling
from histoloop_server.orchestrator.database.engine import chunks
from histoloop_server.orchestrator.fan_out import in_order
from histoloop_server.orchestrator.images import Image
from histoloop_server.orchestrator.jobs import records
from histoloop_server.orchestrator.jobs.ingest import CRASHED
from histoloop_server.orchestrator.jobs.records import Attempt, Input, Job
from histoloop_server.orchestrator.patch_id import PatchId
from histoloop_server.orchestrator.patch_table import parquet_of
from histoloop_server.orchestrator.pixels import PixelSource
from histoloop_server.orchestrator.workers.stubs import SHARDS_PER_REPLICA
from histoloop_server.orchestrator.workers.worker import Crashed
from histoloop_server.orchestrator.workspace import Workspace
from histoloop_server.storage.store import digest
from histoloop_server.storage.tensors import read_arrays, write_arrays

if TYPE_CHECKING:
    import pyarrow as pa

_TILES_PER_SHARD = 4
_SHARDS_PER_PAGE = 8
_SMALL_IMAGES_PER_PAGE = 8


def pin(connection: sa.Connection, job_id: str, detector: Detector) -> None:
    """So that every attempt uses the same one, and a draft's weights are kept meanwhile."""
    records.update(connection, job_id, model_id=detector.network_id, detector=vars(replace(detector, image_ids=[])))


def distinct(job: Job, items: Sequence[Input]) -> list[Input]:
    """Those that have an image. One that was named twice counts once, as does one of the pool that has moved."""
    found = {(bool(job.sources) and item.source, item.image.file.id): item for item in items[::-1] if item.image}
    return sorted(found.values(), key=lambda item: item.position)


def counts_key(job: Job, result_keys: Sequence[str]) -> str:
    return f"{job.folder}/{digest(result_keys)}.safetensors"


class Detecting:
    """Each shard and page lies in the job's folder under a digest of its inputs, so a new attempt skips those."""

    def __init__(self, workspace: Workspace, attempt: Attempt) -> None:
        self._workspace, self._store, self._attempt, self._job = workspace, workspace.store, attempt, attempt.job()
        self._detector = Detector(**self._job.detector or {})

    def run(self) -> None:
        with self._workspace.database.read() as connection:
            items = distinct(self._job, records.inputs(connection, self._job.id, "done", 0, None))
        keys, counts = list[str](), dict[str, Integers]()
        self._files, self._finished = len(items), 0.0
        for is_tile, run in itertools.groupby(items, lambda item: _image(item).file.is_tile):
            for key, own, page in (self._small_images if is_tile else self._slides)(list(run)):
                keys.append(key)
                for item in own:
                    counts[str(item.position)] = counts.get(str(item.position), 0) + self._counted(page, item)
        write_arrays(self._store, summary := counts_key(self._job, keys), counts)
        confined = [item.source for item in items if _image(item).region_key]
        warning = f"Only the region that was given for it has been read in: {', '.join(confined[:20])}" * bool(confined)
        with self._attempt.write() as connection:
            records.update(connection, self._job.id, result_keys=keys, warning=warning)
        for key in set(self._store.children(self._job.folder)) - {*keys, summary}:
            self._store.delete_below(key)
            self._store.delete(key)

    def _counted(self, page: "pa.Table", item: Input) -> Integers:
        import pyarrow.compute as pc

        is_own = (pc.field("source") == item.source) & pc.starts_with(pc.field("field"), _image(item).file.id)
        labels = page.select(["source", "field", "label"]).filter(is_own)["label"]
        found = {each["values"]: each["counts"] for each in labels.value_counts().to_pylist()}
        return np.array([found.get(name, 0) for name in self._detector.classes])

    def _small_images(self, items: Sequence[Input]) -> Iterator[tuple[str, Sequence[Input], "pa.Table"]]:
        def key_of(some: Sequence[Input]) -> str:
            return self._page_key([(item.source, _image(item).file.id) for item in some])

        def page(some: Sequence[Input]) -> tuple[str, Sequence[Input], "pa.Table"] | None:
            if self._store.exists(key_of(some)):
                return key_of(some), some, table(self._store.read(key_of(some)))
            read, pictures = [], []
            for item in some:
                with self._failing(item):
                    source = PixelSource(self._workspace, self._job.cut, {_image(item).file.id: _image(item)})
                    pictures += source.pictures([_whole(item)])
                    read.append(item)
            if not read:
                return None
            mpp = np.full(2, self._job.cut.mpp)
            found = joined(
                nuclei_table(self._detector, item.source, [str(_whole(item))], np.zeros(len(own), int), own, mpp)
                for item, own in zip(read, self._detect(pictures, read[0]), strict=True)
            )
            self._store.write(key_of(read), parquet_of(found))
            return key_of(read), read, found

        packs = list(chunks(items, _SMALL_IMAGES_PER_PAGE))
        with in_order(page, packs, self._width) as pages:
            for some, found in zip(packs, pages, strict=True):
                self._advance(len(some))
                yield from filter(None, [found])

    def _slides(self, items: Sequence[Input]) -> Iterator[tuple[str, Sequence[Input], "pa.Table"]]:
        for item in items:
            with self._failing(item):
                yield from ((key, [item], page) for key, page in self._slide(item))

    def _slide(self, item: Input) -> Iterator[tuple[str, "pa.Table"]]:
        """Nothing is given until all of it has been read."""
        image, cut = _image(item), self._job.cut
        region = self._workspace.features.plan(image.file, image.region_key, cut) if image.region_key else None
        tiling = Tiling.of(image.file, cut.mpp, region)
        starts = list(chunks(range(0, len(tiling.cores), _TILES_PER_SHARD), _SHARDS_PER_PAGE))
        keys = [self._page_key(item.source, image.file.id, image.cut_id, number) for number in range(len(starts))]
        if all(map(self._store.exists, keys)):
            self._advance(1)
            yield from ((key, table(self._store.read(key))) for key in keys)
            return
        folder = f"{self._job.folder}/{digest(keys)}"

        def shard(start: int) -> tuple[Integers, Nuclei]:
            if not self._store.exists(key := f"{folder}/{start}.safetensors"):
                tiles = Regions(image.file, tiling.tiles(slice(start, start + _TILES_PER_SHARD)))
                pictures, failures = self._workspace.features.cut_arrays([tiles], TILE_PX, TILE_PX)
                if failures:
                    raise UnreadableFile(failures[0])
                parts = [tiling.placed(start + i, own) for i, own in enumerate(self._detect(pictures, item))]
                numbers = np.repeat(start + np.arange(len(parts)), [len(part) for part in parts])
                write_arrays(self._store, key, {"tiles": numbers, **vars(Nuclei.joined(parts))})
            return (arrays := read_arrays(self._store, key))["tiles"], Nuclei.from_arrays(arrays)

        seams: list[tuple[Integers, Floats]] = []
        with in_order(shard, every := [start for some in starts for start in some], self._width) as shards:
            for numbers, nuclei in shards:
                at_seam = tiling.is_at_seam(numbers, nuclei.centres)
                seams.append((numbers[at_seam], nuclei.centres[at_seam]))
                self._advance(1 / len(every))
        is_repeat = tiling.repeats(*(np.concatenate(column) for column in zip(*seams, strict=True)))
        repeats = iter(np.split(is_repeat, np.cumsum([len(numbers) for numbers, _ in seams])))
        ids = [str(PatchId(image.file.id, *core)) for core in tiling.cores.tolist()]
        mpp = np.array([image.file.mpp_x, image.file.mpp_y])
        for key, some in zip(keys, starts, strict=True):
            parts = []
            for numbers, nuclei in map(shard, some):
                is_kept = _is_wanted(nuclei.centres, image, region)
                is_kept[tiling.is_at_seam(numbers, nuclei.centres)] &= ~next(repeats)
                parts.append(
                    nuclei_table(self._detector, item.source, ids, numbers[is_kept], nuclei.where(is_kept), mpp)
                )
            self._store.write(key, parquet_of(page := joined(parts)))
            yield key, page
        self._store.delete_below(folder)

    def _detect(self, pictures: Sequence[Pixels], item: Input) -> list[Nuclei]:
        detector, path = self._detector, _image(item).file.path
        try:
            found = self._workspace.cells.detect(detector.reference(), pictures, detector.severities, path)
        except Crashed as error:
            # It is no fault of the file's.
            raise JobFailed(f"The detector stopped, perhaps for lack of memory ({error}). Resume the job.") from None
        return [nuclei for nuclei, _ in found]

    @contextmanager
    def _failing(self, item: Input) -> Iterator[None]:
        try:
            yield
        except (UnreadableFile, Crashed) as error:
            cause = CRASHED if isinstance(error, Crashed) else str(error).removeprefix(f"{item.source}: ")
            with self._attempt.write() as connection:
                records.fail_after_all(connection, self._job.id, item, cause)

    def _advance(self, files: float) -> None:
        self._finished += files
        with self._attempt.write() as connection:
            records.update(connection, self._job.id, partial_share=self._finished / self._files)

    def _page_key(self, *about: object) -> str:
        return f"{self._job.folder}/{digest(about)}.parquet"

    def _width(self) -> int:
        return SHARDS_PER_REPLICA * max(1, self._workspace.cells.process.count)


def _image(item: Input) -> Image:
    assert item.image
    return item.image


def _whole(item: Input) -> PatchId:
    file = _image(item).file
    return PatchId(file.id, 0, 0, file.width, file.height)


def _is_wanted(centres: Floats, image: Image, region: Integers | None) -> Mask:
    """In the scanned part, and in one of the region's patches, which lie on a grid."""
    file = image.file
    inside = centres - [file.bounds_x, file.bounds_y]
    is_wanted = ((inside >= 0) & (inside < [file.bounds_width, file.bounds_height])).all(axis=1)
    if region is None:
        return np.asarray(is_wanted)
    cells, wanted = inside // region[0, 2:], (region[:, :2] - [file.bounds_x, file.bounds_y]) // region[0, 2:]
    return np.asarray(is_wanted & np.isin(cells @ [1, 1e7], wanted @ [1, 1e7]))
