"""The embedded deployment's lifetime, its crashes and its gRPC surface."""

import json
import os
import shutil
import signal
import sqlite3
import stat
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager

import grpc
import psutil
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection_pb2, reflection_pb2_grpc

import histoloop
from histoloop.transport.link import Endpoint
from histoloop.v1 import orchestrator_pb2 as pb
from histoloop.v1.orchestrator_pb2_grpc import OrchestratorServiceStub
from tests import made


def services(folder):
    found = [(process.info["cmdline"] or [], process) for process in psutil.process_iter(["cmdline"])]
    return [
        (line[line.index("histoloop_server") + 1], p)
        for line, p in found
        if "histoloop_server" in line and str(folder) in line
    ]


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def client_process(folder, program):
    code = f"import histoloop, sys\nhl = histoloop.connect({str(folder)!r})\n{program}"
    return subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def shards(folder):
    return {
        path: (path.stat().st_ino, path.stat().st_mtime_ns)
        for path in folder.glob("objects/images/*/embeddings/*/*.safetensors")
    }


@pytest.fixture(scope="module")
def long_job(tmp_path_factory):
    """A slide of 4,356 patches, and an encoder slow enough for the job to be caught midway."""
    folder = tmp_path_factory.mktemp("long")
    return made.write_slide(folder / "a.svs", made.striped_slide(2368)), made.write_encoder(folder, side=128)


@pytest.mark.parametrize("victims", [["orchestrator"], ["features"]])
def test_a_waiting_client_outlives_kill_9_during_ingest(tmp_path, long_job, victims):
    with histoloop.connect(tmp_path) as hl:
        project = hl.create_project("p", made.CLASSES, encoder=long_job[1], patch_size=32)
        job = project.add(long_job[0])
        eventually(lambda: len(shards(tmp_path)) >= 2)
        finished = shards(tmp_path)
        for name, process in services(tmp_path):
            if name in victims:
                process.kill()
        assert len(finished) < 9
        assert job.wait().patches == project.status().patches == 4356
    assert len(shards(tmp_path)) == 9
    assert finished.items() <= shards(tmp_path).items()


def test_after_kill_9_of_everything_the_job_resumes_and_acknowledged_labels_stand(tmp_path, long_job, tiles):
    program = f"""if True:
        project = hl.create_project("p", {made.CLASSES}, encoder={str(long_job[1])!r}, patch_size=32)
        project.add({str(tiles[0])!r}).wait()
        batch = project.next_batch(120)
        print(project.add({str(long_job[0])!r}).id, flush=True)
        for patch in batch:
            project.label({{patch: "tumour"}})
            print(patch.id, flush=True)
            __import__("time").sleep(0.05)
        sys.stdin.read()
    """
    with client_process(tmp_path, program) as client:
        job_id = client.stdout.readline().strip()
        eventually(lambda: len(shards(tmp_path)) >= 2)
        for process in [client, *(process for _, process in services(tmp_path))]:
            process.kill()
        acknowledged = client.stdout.read().split()
    finished = shards(tmp_path)
    assert len(finished) < 9
    assert acknowledged
    with histoloop.connect(tmp_path) as hl:
        assert hl.job(job_id).wait().patches == 4356
        stored = hl.project("p").labels()["id"].to_pylist()
    assert stored[: len(acknowledged)] == acknowledged
    assert len(stored) <= len(acknowledged) + 1
    assert finished.items() <= shards(tmp_path).items()
    with closing(sqlite3.connect(tmp_path / "workflows.sqlite")) as history:
        dump = "\n".join(history.iterdump())
    assert job_id in dump
    assert "a.svs" not in dump
    assert "pickle" not in dump


def test_clients_that_start_together_share_one_server_which_leaves_with_the_last(tmp_path, encoder, tiles):
    with ThreadPoolExecutor(3) as threads:
        first, second, third = threads.map(histoloop.connect, [tmp_path] * 3)
    first.create_project("p", made.CLASSES, encoder=encoder).add(tiles[0]).wait()
    with ThreadPoolExecutor(3) as threads:
        batches = list(threads.map(lambda client: client.project("p").next_batch(10), [first, second, third]))
    assert len({patch.id for batch in batches for patch in batch}) == 30
    assert sorted(name for name, _ in services(tmp_path)) == [
        "features",
        "inference",
        "orchestrator",
        "outliers",
    ]
    first.close()
    second.close()
    third.project("p").label(dict.fromkeys(batches[2], "stroma"))
    third.close()
    eventually(lambda: not services(tmp_path))
    with pytest.raises(histoloop.Error, match="closed"):
        third.projects()


def test_close_returns_once_every_process_has_gone(tmp_path, encoder):
    with histoloop.connect(tmp_path) as hl:
        hl.create_project("p", made.CLASSES, encoder=encoder)
        assert len(services(tmp_path)) == 2
    assert services(tmp_path) == []


def test_a_killed_clients_job_is_finished_and_then_the_server_leaves(tmp_path, long_job):
    program = f"""if True:
        project = hl.create_project("p", ["a", "b"], encoder={str(long_job[1])!r}, patch_size=32)
        print(project.add({str(long_job[0])!r}).id, flush=True)
        sys.stdin.read()
    """
    with client_process(tmp_path, program) as client:
        client.stdout.readline()
        client.kill()
    eventually(lambda: not services(tmp_path))
    assert len(shards(tmp_path)) == 9


def test_a_copy_of_an_open_workspace_is_its_own(tmp_path, encoder):
    with histoloop.connect(tmp_path / "work") as hl:
        shutil.copytree(tmp_path / "work", tmp_path / "copy")
        with histoloop.connect(tmp_path / "copy") as copy:
            copy.create_project("p", made.CLASSES, encoder=encoder)
        assert hl.projects() == []


def test_a_deleted_workspace_acknowledges_nothing_and_leaves_its_successor_alone(tmp_path, encoder):
    old = histoloop.connect(tmp_path / "work")
    project = old.create_project("p", made.CLASSES, encoder=encoder)
    shutil.rmtree(tmp_path / "work")
    with histoloop.connect(tmp_path / "work"):
        with pytest.raises(histoloop.SetupError, match="moved or deleted"):
            project.add_class("fat")
        old.close()
        with histoloop.connect(tmp_path / "work") as another:
            assert another.projects() == []


def test_the_workspace_is_private(tmp_path, encoder):
    with histoloop.connect(tmp_path / "work") as hl:
        hl.create_project("p", made.CLASSES, encoder=encoder)
        paths = [tmp_path / "work", *(tmp_path / "work").rglob("*")]
        assert not [path for path in paths if path.suffix != ".lock" and stat.S_IMODE(path.stat().st_mode) & 0o077]
        listening = [
            c for _, process in services(tmp_path / "work") for c in process.net_connections() if c.status == "LISTEN"
        ]
        assert {connection.laddr.ip.removeprefix("::ffff:") for connection in listening} == {"127.0.0.1"}


@contextmanager
def served(service, folder, **settings):
    command = [sys.executable, "-m", "histoloop", "serve", service, "--workspace", folder]
    settings = os.environ | {"HISTOLOOP_TOKEN": "public", "HISTOLOOP_WORKER_TOKEN": "private"} | settings
    with subprocess.Popen(command, env=settings, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield ("127.0.0.1:" + process.stdout.readline().partition("127.0.0.1:")[2].split()[0])
        finally:
            process.send_signal(signal.SIGTERM)
    assert process.returncode == 0


@pytest.fixture(scope="module")
def addresses(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    with ExitStack() as stack:
        found = {
            name: stack.enter_context(served(name, folder))
            for name in ("features", "inference", "outliers", "generative", "cells")
        }
        settings = {f"HISTOLOOP_{name.upper()}_ADDRESS": f"grpc://{address}" for name, address in found.items()}
        yield found | {"orchestrator": stack.enter_context(served("orchestrator", folder, **settings))}
        assert len(services(folder)) == 6


def test_the_loop_runs_against_separately_served_services(addresses, encoder, tiles):
    with histoloop.connect(f"grpc://{addresses['orchestrator']}", token="public") as hl:
        project = hl.create_project("p", made.CLASSES, encoder=encoder)
        project.add(tiles[0]).wait()
        project.label({patch: tiles[1][patch.source] for patch in project.next_batch(9)})
        assert all(
            patch.predicted == tiles[1][patch.source] for patch in project.similar(project.labels()["id"][0].as_py(), 3)
        )
    with pytest.raises(histoloop.AccessDenied):
        histoloop.connect(f"grpc://{addresses['orchestrator']}", token="private")


@pytest.mark.parametrize("service", ["orchestrator", "features", "inference", "outliers", "generative", "cells"])
def test_a_service_has_health_and_reflection_and_every_method_needs_the_token(addresses, service):
    endpoint = Endpoint(addresses[service], "public" if service == "orchestrator" else "private")
    name = f"histoloop.v1.{service.title()}Service"
    with endpoint.open() as channel:
        health = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(service=name))
        question = [reflection_pb2.ServerReflectionRequest(list_services="")]
        (answer,) = reflection_pb2_grpc.ServerReflectionStub(channel).ServerReflectionInfo(
            iter(question), metadata=endpoint.metadata
        )
        assert health.status == health_pb2.HealthCheckResponse.SERVING
        assert name in [item.name for item in answer.list_services_response.service]
        __import__(f"histoloop.v1.{service}_pb2")
        for method in pb.DESCRIPTOR.pool.FindServiceByName(name).methods:
            with pytest.raises(grpc.RpcError) as refusal:
                channel.unary_unary(f"/{name}/{method.name}")(b"", timeout=30)
            assert refusal.value.code() == grpc.StatusCode.UNAUTHENTICATED


def test_a_repeated_request_takes_effect_once(hl, workspace, new_project, tiles):
    project = new_project()
    published = json.loads((workspace / "server.json").read_text())
    endpoint = Endpoint(published["address"], published["token"])
    with endpoint.open() as channel:
        api = OrchestratorServiceStub(channel)

        def twice(method, request):
            return [method(request, metadata=endpoint.metadata) for _ in range(2)]

        sources = [{"given": "tiles", "path": str(tiles[0])}]
        jobs = twice(api.AddImages, pb.AddImagesRequest(request_id="add", project=project.name, sources=sources))
        hl.job(jobs[0].job.id).wait()
        assert len(hl.jobs(project.name)) == 1
        first, again = twice(api.NextBatch, pb.NextBatchRequest(request_id="next", project=project.name, size=3))
        assert [patch.id for patch in first.patches] == [patch.id for patch in again.patches]
        answers = [pb.Answer(patch_id=first.patches[0].id, answer="tumour")]
        twice(
            api.SubmitLabels,
            pb.SubmitLabelsRequest(request_id="label", project=project.name, answers=answers, annotator="owner"),
        )
    project.undo(first.patches[0].id)
    assert project.labels().num_rows == 0
