"""Workers as child processes, started when first needed and again if they die."""

import os
import secrets
import subprocess
import threading
from pathlib import Path

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc

from histoloop.errors import SetupError, Unavailable
from histoloop.transport.embedded import SERVER_COMMAND, last_words
from histoloop.transport.link import Endpoint
from histoloop_server.cores import usable_cores
from histoloop_server.serving.worker import TOKEN_VARIABLE


def locate(service: str, workspace: Path) -> "ChildWorker | RemoteWorker":
    address = os.environ.get(f"HISTOLOOP_{service.upper()}_ADDRESS")
    return RemoteWorker(service, address) if address else ChildWorker(service, workspace)


class ChildWorker:
    def __init__(self, service: str, workspace: Path) -> None:
        self._service = service
        self._workspace = workspace
        self._token = secrets.token_urlsafe(32)
        self._lock = threading.Lock()
        self._process: subprocess.Popen[str] | None = None
        self._stopped = False

    def launch(self) -> None:
        """Let the process load while the caller does something else."""
        with self._lock:
            if self._process is None and not self._stopped:
                self._process = self._spawn()

    def reach(self) -> tuple[Endpoint, grpc.Channel]:
        with self._lock:
            if self._stopped:
                raise Unavailable("The server is shutting down.")
            # A process whose address has been read is the one that has just stopped answering.
            if self._process is None or self._process.stdout is None or self._process.stdout.closed:
                self._kill()
                self._process = self._spawn()
            process = self._process
        assert process.stdout is not None
        with process.stdout:
            address = process.stdout.readline().strip()
        if not address:
            raise SetupError(
                f"The {self._service} service did not start. {last_words(self._workspace)} "
                "(`histoloop doctor` checks the installation.)"
            )
        endpoint = Endpoint(address, self._token)
        return endpoint, endpoint.open()

    def stop(self) -> None:
        with self._lock:
            self._stopped = True
            self._kill()

    def _kill(self) -> None:
        # Workers keep only caches, and their objects appear whole or not at all.
        if self._process is not None:
            self._process.kill()
            self._process.wait()

    def _spawn(self) -> "subprocess.Popen[str]":
        # Only the outliers service multiplies matrices large enough to share among cores. Idle threads
        # must sleep and not spin, as the services take turns on the same cores.
        threads = str(usable_cores() if self._service == "outliers" else 1)
        limits = {"OMP_NUM_THREADS": threads, "OPENBLAS_NUM_THREADS": threads, "MKL_NUM_THREADS": threads}
        limits |= {"OMP_WAIT_POLICY": "PASSIVE", "OPENBLAS_THREAD_TIMEOUT": "16"}
        # glibc would hand every patch's buffers back to the kernel, and fault them in again for the next.
        limits |= {"MALLOC_MMAP_THRESHOLD_": str(16 << 20), "MALLOC_TRIM_THRESHOLD_": str(64 << 20)}
        return subprocess.Popen(
            [*SERVER_COMMAND, self._service, "--workspace", self._workspace, "--exit-with-parent"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env={**os.environ, **limits, TOKEN_VARIABLE: self._token},
        )


class RemoteWorker:
    """One that `histoloop serve SERVICE` runs."""

    def __init__(self, service: str, address: str) -> None:
        self._service = service
        self._endpoint = Endpoint(address, os.environ.get(TOKEN_VARIABLE, ""))

    def launch(self) -> None:
        """Someone else starts it."""

    def reach(self) -> tuple[Endpoint, grpc.Channel]:
        channel = self._endpoint.open()
        try:
            health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(), timeout=30, wait_for_ready=True)
        except grpc.RpcError as error:
            raise SetupError(
                f"No {self._service} service answers at {self._endpoint.address}. Start it with "
                f"`histoloop serve {self._service}`."
            ) from error
        return self._endpoint, channel

    def stop(self) -> None:
        """Someone else stops it."""
