"""How embedding scales from one replica to two, each on one core, and what a shard costs the orchestrator.

python -m benchmarks.replica_speed KATHER_FOLDER

It runs real MinIO and PostgreSQL with TLS, and reads the slides from a bucket.
"""

import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

import histoloop
from benchmarks import kather
from histoloop.exchange.class_folders import read_class_folders
from tests import made
from tests.cluster.programs import eventually
from tests.cluster.servers import Cluster

SLIDES = 4
TILES_ACROSS = 72
SHARDS = 'histoloop_stage_seconds_count{stage="features EmbedShard"}'
WRITING = 'histoloop_stage_seconds_sum{stage="database write"}'


def pin(process: psutil.Process, core: int) -> None:
    for thread in process.threads():
        os.sched_setaffinity(thread.id, {core})


def processor_s(processes: list[psutil.Process]) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def rate(hl: histoloop.Client, name: str, uri: str, **settings: object) -> float:
    project = hl.create_project(name, ["a", "b"], **settings)
    start = time.perf_counter()
    return project.add(uri).wait(progress=False).patches / (time.perf_counter() - start)


def main(folder: str) -> None:
    classes, cores = read_class_folders(Path(folder)), sorted(os.sched_getaffinity(0))
    with tempfile.TemporaryDirectory() as scratch, Cluster() as cluster:
        cluster.stores().s3.make_bucket("slides")
        # The same tissue with other margins, so that no run finds its embeddings stored.
        for number in range(2 * SLIDES + 2):
            is_warm_up = number >= 2 * SLIDES
            kather.write_slide(
                classes, 12 if is_warm_up else TILES_ACROSS, slide := Path(scratch, "a.svs"), 448 + number
            )
            cluster.s3.fput_object("slides", f"{'warm' if is_warm_up else 1 + number % 2}/{number}.svs", str(slide))
        cluster.services(2, False, ["features"], HISTOLOOP_THREADS=1, HISTOLOOP_ROOTS="s3://slides")
        replicas = [psutil.Process(cluster.processes[f"features{number}"].popen.pid) for number in range(2)]
        with cluster.connect() as hl:
            rate(hl, "warm", "s3://slides/warm")
            for replica, core in zip(replicas, cores, strict=False):
                pin(replica, core)
            start = np.array([time.perf_counter(), processor_s(replicas), psutil.cpu_times().idle])
            two = rate(hl, "two", "s3://slides/2")
            wall_s, busy_s, idle_s = (
                np.array([time.perf_counter(), processor_s(replicas), psutil.cpu_times().idle]) - start
            )

            orchestrator = psutil.Process(cluster.processes["orchestrator"].popen.pid)

            def spent() -> tuple[float, float, float]:
                return processor_s([orchestrator]), *(cluster.metric("orchestrator", n) for n in (WRITING, SHARDS))

            # A tiny encoder on small patches, so that shards come quickly and idling counts for little.
            before = spent()
            rate(hl, "small", "s3://slides/2", encoder=made.write_encoder(Path(scratch)), patch_size=48)
            cpu_s, writing_s, shards = (now - earlier for now, earlier in zip(spent(), before, strict=True))

            cluster.processes["features1"].kill()
            eventually(lambda: cluster.metric("orchestrator", 'histoloop_level{what="features replicas"}') == 1)
            one = rate(hl, "one", "s3://slides/1")
    print(f"One replica: {one:.0f} patches/s. Two: {two:.0f}, which is {two / one:.2f} times as fast.")
    print(
        f"The two had {busy_s / wall_s / 2:.0%} of their cores, and all idled for {idle_s / wall_s / len(cores):.0%}."
    )
    print(
        f"Over {shards:.0f} shards, each cost the orchestrator {1000 * cpu_s / shards:.1f} ms of its processor, and "
        f"{1000 * writing_s / shards:.1f} ms of its turn to write."
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
