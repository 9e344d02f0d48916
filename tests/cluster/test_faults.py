"""A cluster at work, while its processes are killed, frozen and restarted, and its disks fill."""

import http.client
import itertools
import json
import os
import signal
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import numpy as np
import pytest

import histoloop
from tests import made
from tests.cluster.programs import eventually, lacking
from tests.cluster.servers import Cluster

pytestmark = [pytest.mark.cluster, pytest.mark.slow, pytest.mark.filterwarnings("ignore:Job .* is waiting")]
KILLED = [
    "features0",
    "orchestrator",
    "inference0",
    "minio",
    "outliers0",
    "gateway",
    "postgres",
    "features1",
    "generative0",
    "cells0",
]
FAULTS = [
    *(("kill", name) for name in KILLED * 3),
    ("freeze", "features0"),
    ("stop", "orchestrator"),
    ("stop", "features1"),
    ("freeze", "outliers0"),
]


def rounds(hl, encoder, folder):
    """Without end: add a slide, label a batch, predict."""
    project = hl.create_project("researcher", made.CLASSES, encoder=encoder, patch_size=32, quality_control=False)
    for number in itertools.count():
        if not (slide := folder / f"{number}.svs").exists():
            made.write_slide(slide, made.striped_slide(1120, seed=number))
        added, batch = project.add(slide).wait(), project.next_batch(5)
        project.label({patch.id: made.stripe_of(patch.x, 1120) for patch in batch})
        predicted = project.predict(slide).wait().drop_columns(["model", "model_id"])
        yield added, [(patch.id, patch.scores, patch.image().tobytes()) for patch in batch], predicted, project.labels()


def redrawings(hl, encoder, tiles):
    settings = {"input_px": 32, "epochs": 2, "patches": 64}
    project = hl.create_project("drawer", made.CLASSES, encoder=encoder, autoencoder_options=settings)
    project.add(tiles[0]).wait()
    for patch in itertools.cycle(project.patches()["id"].to_pylist()):
        yield project.reconstruct(patch, network="autoencoder")


def answers(cluster, token, patches):
    """As the page does it: each is sent until the gateway has acknowledged it."""
    for number, patch in enumerate(itertools.cycle(patches)):
        body, status = json.dumps({"receipt": str(number), "answers": {patch: number % 3}}), 0
        while status != 200:
            assert status in (0, 503)
            connection = http.client.HTTPSConnection(
                "localhost", cluster.ports["gateway"], timeout=15, context=cluster.trusting
            )
            try:
                connection.request(
                    "POST",
                    "/api/answers",
                    body,
                    {"Authorization": f"Bearer {token}", "Content-Type": "application/json"},
                )
                status = connection.getresponse().status
            except (OSError, http.client.HTTPException):
                time.sleep(0.05)
            connection.close()
        yield patch[:32], number % 3


def strike(cluster, kind, name):
    process = cluster.processes[name]
    if kind == "freeze":
        lost = f'histoloop_level{{what="{name[:-1]} replicas"}}'
        before = eventually(
            lambda: (
                cluster.metric("orchestrator", lost) == 1 + name.startswith("features")
                and cluster.metric("orchestrator", lost)
            )
        )
        process.popen.send_signal(signal.SIGSTOP)
        eventually(lambda: cluster.metric("orchestrator", lost) < before)
        time.sleep(2)
        process.popen.send_signal(signal.SIGCONT)
        return
    if kind == "stop":
        process.popen.terminate()
        assert process.popen.wait(60) == 0
    process.kill()
    process.start().wait()


@pytest.mark.filterwarnings("ignore:Model .* has seen nothing like")
def test_through_34_faults_no_label_is_lost_or_doubled_and_the_results_are_the_same(hl, encoder, tiles, tmp_path):
    with (
        Cluster() as cluster,
        cluster.stores().services(features=2).connect() as remote,
        ThreadPoolExecutor() as threads,
    ):
        (reading := remote.create_project("reader", made.CLASSES, encoder=encoder)).add(tiles[0]).wait()
        token, stopped = reading.access.create_token("reader", "annotator"), threading.Event()
        loads = [
            rounds(remote, encoder, tmp_path),
            redrawings(remote, encoder, tiles),
            answers(cluster, token, reading.patches()["id"].to_pylist()),
        ]
        results, rng = [[], [], []], np.random.default_rng(0)

        def work(load, found, pause_s):
            while not stopped.is_set():
                found.append(next(load))
                time.sleep(pause_s)

        running = [threads.submit(work, *each) for each in zip(loads, results, (0, 0.5, 0.1), strict=True)]
        try:
            for fault in FAULTS:
                acknowledged = len(results[2])
                eventually(lambda at=acknowledged: len(results[2]) > at or any(each.done() for each in running))
                time.sleep(rng.uniform(0.3, 1.5))
                strike(cluster, *fault)
        finally:
            stopped.set()
        for each in running:
            each.result()
        stored = "SELECT image_id, class_id FROM label_events WHERE annotator = '{}' ORDER BY id"
        assert cluster.sql(stored.format("reader")) == results[2]
        assert len(cluster.sql(stored.format("owner"))) == 5 * len(results[0])
        assert {job.state for job in remote.jobs()} == {"succeeded"}
    print(
        f"{len(FAULTS)} faults; {len(results[0])} rounds, {len(results[1])} reconstructions, {len(results[2])} answers."
    )
    assert len(results[0]) >= 5
    for there, load in zip(results, (rounds(hl, encoder, tmp_path), redrawings(hl, encoder, tiles)), strict=False):
        assert there == list(itertools.islice(load, len(there)))


@contextmanager
def small_disk(folder, megabytes):
    """Gives a function that fills it, and gives the file to delete."""
    folder.mkdir(parents=True, exist_ok=True)
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", f"size={megabytes}m,mode=700", "tmpfs", folder], check=False
    ).returncode:
        lacking("a small disk cannot be mounted, which needs root")

    def fill():
        with suppress(OSError), (ballast := folder / ".ballast").open("wb", 0) as file:
            while True:
                file.write(bytes(1 << 16))
        return ballast

    try:
        yield fill
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


def labelled_until_full(project):
    """How many answers were acknowledged."""
    patches, count = project.patches()["id"].to_pylist(), 0
    with pytest.raises(histoloop.StorageFull, match="make room"):  # noqa: PT012
        while count < 5000:
            project.label({patches[count]: "tumour"})
            count += 1
    return count


def test_a_full_folder_gives_a_clear_error_and_recovers(tmp_path):
    slow = made.write_encoder(tmp_path, side=128)
    slides = [made.write_slide(tmp_path / f"{seed}.svs", made.striped_slide(2368, seed=seed)) for seed in (0, 1)]
    with small_disk(tmp_path / "work", 40) as fill, histoloop.connect(tmp_path / "work") as hl:
        project = hl.create_project("p", made.CLASSES, encoder=slow, patch_size=32)
        project.add(slides[0]).wait()
        job = project.add(slides[1])
        eventually(lambda: job.status().patches)
        ballast = fill()
        with pytest.raises(histoloop.JobFailed, match="make room"):
            job.wait()
        count = labelled_until_full(project)
        ballast.unlink()
        assert job.resume().wait().patches == 4356
        assert (project.status().answered, project.status().patches) == (count, 2 * 4356)
        assert len(project.next_batch(5)) == 5


def test_a_full_bucket_or_database_gives_a_clear_error_and_recovers(encoder, tmp_path):
    slides = [made.write_slide(tmp_path / f"{seed}.svs", made.striped_slide(1120, seed=seed)) for seed in (0, 1)]
    with (
        Cluster() as cluster,
        small_disk(cluster.folder / "minio", 100) as fill_bucket,
        small_disk(tables := cluster.folder / "tables", 40) as fill_tables,
    ):
        cluster.stores()
        os.chown(tables, (cluster.folder / "postgres").stat().st_uid, -1)
        cluster.sql(f"CREATE TABLESPACE small LOCATION '{tables}'")
        cluster.sql("ALTER DATABASE postgres SET default_tablespace = small")
        with cluster.services(gateway=False, workers=("features",)).connect() as hl:
            (project := hl.create_project("p", made.CLASSES, encoder=encoder, patch_size=32)).add(slides[0]).wait()
            ballast = fill_bucket()
            with pytest.raises(histoloop.StorageFull, match=r"object store at localhost.* is full"):
                project.add(slides[1])
            ballast.unlink()
            ballast = fill_tables()
            count = labelled_until_full(project)
            ballast.unlink()
            assert project.add(slides[1]).wait().patches == 729
            assert project.status().answered == count


def test_a_second_orchestrator_is_kept_out(cluster):
    cluster.serve(
        "orchestrator",
        "second",
        cluster.environment | {"HISTOLOOP_DATABASE_URL": cluster.database_url, "HISTOLOOP_TOKEN": "t"},
    )
    second = cluster.processes.pop("second")
    try:
        eventually(
            lambda: cluster.sql(
                "SELECT 1 FROM pg_stat_activity WHERE query LIKE 'SELECT pg_try%' AND state = 'idle' OFFSET 1"
            )
        )
        assert not second.is_ready()
    finally:
        second.kill()
        del cluster.monitors["second"]
