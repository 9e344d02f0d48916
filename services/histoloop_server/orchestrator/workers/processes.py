"""Workers as child processes, started when first needed and again if they die."""

import os
import secrets
import subprocess
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Generic

import grpc

from histoloop.errors import Outage, SetupError
from histoloop.transport.embedded import SERVER_COMMAND, WORKER_MEMORY, last_words
from histoloop.transport.link import Endpoint, Link, Request, Response, Stub
from histoloop.v1.worker_pb2 import ForgetRequest
from histoloop_server.observing import logs, stages
from histoloop_server.orchestrator.workers.stubs import Stubs


class ChildWorker(Generic[Stub]):
    count = 1

    def __init__(
        self, service: str, workspace: Path, stubs: Callable[[grpc.Channel], Stubs[Stub]], epoch: Callable[[], str]
    ) -> None:
        self._service, self._workspace, self._epoch = service, workspace, epoch
        self._token = secrets.token_urlsafe(32)
        self._lock = threading.Lock()
        self._process: subprocess.Popen[str] | None = None
        self._stopped = False
        self._link = Link(f"{service} service", stubs, self._reach)

    def call(
        self,
        method: Callable[[Stubs[Stub]], "grpc.UnaryUnaryMultiCallable[Request, Response]"],
        request: Request,
        timeout_s: float,
        share_of: str,
    ) -> Response:
        return self._link.call(method, request, timeout_s, stages.outgoing())

    def forget(self) -> None:
        if self._process:
            self._link.call(lambda api: api.common.Forget, ForgetRequest(epoch=self._epoch()))

    def launch(self) -> None:
        """Let the process load while the caller does something else."""
        with self._lock:
            if self._process is None and not self._stopped:
                self._process = self._spawn()

    def _reach(self) -> tuple[Endpoint, grpc.Channel]:
        with self._lock:
            if self._stopped:
                raise Outage("The server is shutting down.")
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
        return subprocess.Popen(
            [*SERVER_COMMAND, self._service, "--workspace", self._workspace, "--embedded"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=logs.descriptor(),
            text=True,
            env={**os.environ, **WORKER_MEMORY, "HISTOLOOP_WORKER_TOKEN": self._token},
        )
