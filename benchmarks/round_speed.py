"""The time and memory of the interactive calls as the pool grows, through the SDK.

Embedding a million real patches takes an hour, so the pool is written straight into the workspace:
slides of 10,000 patches whose embeddings are drawn around eight class centres.
"""

import argparse
import json
import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np
import psutil

import histoloop
from histoloop.transport.embedded import DATABASE_FILE, STORE_FOLDER
from histoloop_server.image_file import ImageFile
from histoloop_server.orchestrator import images, projects
from histoloop_server.orchestrator.cut import shard_key
from histoloop_server.orchestrator.database.engine import Database
from histoloop_server.storage.store import FolderStore
from histoloop_server.storage.tensors import Shard, write_arrays

Result = TypeVar("Result")
CLASSES = list("abcdefgh")
SLIDE_SIDE = 100
SHARD = 500


def fill(
    folder: Path, patches: int, dimensions: int, slide: Path | None = None, names: Sequence[str] = ("speed",)
) -> None:
    """With a `slide`, every image has its pixels. The projects of those `names` share the pool."""
    where_from = (str(slide), slide.stat().st_size, slide.stat().st_mtime_ns) if slide else ("", 0, 0)
    rng, database, store = (
        np.random.default_rng(0),
        Database(folder / DATABASE_FILE),
        FolderStore(folder / STORE_FOLDER),
    )
    centres, mixing = rng.normal(size=(len(CLASSES), 48)), rng.normal(size=(48, dimensions))
    row, column = np.divmod(np.arange(SLIDE_SIDE**2), SLIDE_SIDE)
    rectangles = 224 * np.column_stack([column, row, np.ones((len(row), 2))]).astype("<i4")
    clean = np.zeros((SHARD, 4), np.uint8)
    with database.write() as connection:
        project_ids = [projects.by_name(connection, name).id for name in names]
        for number in range(patches // len(row)):
            file = ImageFile(
                rng.bytes(16).hex(), *where_from, 224 * SLIDE_SIDE, 224 * SLIDE_SIDE, False, 0.5, 0.5, 0, 0, 0, 0
            )
            for project_id in project_ids:
                images.put(connection, project_id, [images.Image(file, f"{number}.svs", "file", "cut", len(row), True)])
            latent = centres[column % len(CLASSES)] + 2 * rng.normal(size=(len(row), 48))
            embeddings = latent @ mixing + rng.standard_normal((len(row), dimensions), np.float32)
            for part, start in enumerate(range(0, len(row), SHARD)):
                own = embeddings[start : start + SHARD].astype(np.float32)
                shard = Shard(own, clean, np.arange(10), own[:10] + rng.standard_normal(own[:10].shape, np.float32))
                write_arrays(store, key := shard_key(file.id, "cut", part), vars(shard))
                where = rectangles[start : start + SHARD].tobytes()
                images.add_parts(connection, [images.Part(file.id, "cut", part, key, 0, where, clean.tobytes())])
    database.close()


def timed(work: Callable[[], Result]) -> tuple[float, Result]:
    start = time.perf_counter()
    result = work()
    return round(time.perf_counter() - start, 2), result


def measure(patches: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        with histoloop.connect(folder) as hl:
            dimensions = hl.create_project("speed", CLASSES).encoder.dimensions
        fill(Path(folder), patches, dimensions)
        with histoloop.connect(folder) as hl:
            project = hl.project("speed")

            def one_round() -> histoloop.Batch:
                batch = project.next_batch(20)
                project.label({patch.id: CLASSES[patch.x // 224 % len(CLASSES)] for patch in batch})
                return batch

            first, batch = timed(one_round)
            figures = {"patches": patches, "first round s": first}
            figures["round s"] = statistics.median(timed(one_round)[0] for _ in range(9))
            figures["services GB"] = round(sum(p.memory_info().rss for p in psutil.Process().children(True)) / 1e9, 2)
            project.next_batch(1)
            figures["similar s"] = timed(lambda: project.similar(batch[0]))[0]
        start = time.perf_counter()
        with histoloop.connect(folder) as hl:
            hl.project("speed").next_batch(20)
            figures["open to first batch s"] = round(time.perf_counter() - start, 2)
    return figures


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", type=int, default=[10_000, 100_000, 1_000_000])
    for size in parser.parse_args().sizes:
        print(json.dumps(measure(size)), flush=True)
