"""The life of a worker process."""

import contextlib
import gc
import hmac
import logging
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Protocol

import grpc

from histoloop.errors import AccessDenied, SetupError
from histoloop.v1 import worker_pb2 as pb
from histoloop.v1 import worker_pb2_grpc as rpc
from histoloop_server import settings
from histoloop_server.observing import logs
from histoloop_server.observing.monitor import Monitor
from histoloop_server.serving.server import Server
from histoloop_server.settings import Listening
from histoloop_server.storage.opening import open_store
from histoloop_server.storage.scratch import scratch_folder
from histoloop_server.storage.store import ObjectStore

_log = logging.getLogger(__name__)


class Servicer(Protocol):
    def register(self, server: grpc.Server) -> str:
        """Gives the service's full name."""

    def device(self) -> str:
        """The one that it really computes on."""

    def forget(self) -> None:
        """Empties its caches."""


def serve_worker(
    make: Callable[[ObjectStore, Path], Servicer],
    workspace: Path,
    listening: Listening,
    monitor: Monitor,
    is_child: bool,
) -> None:
    """`make` is given a scratch folder too. Prints the address, which is all that ever goes to standard output."""
    if not (token := listening.secret("WORKER_TOKEN")):
        raise SetupError("A worker needs a secret that it shares with the orchestrator. Set HISTOLOOP_WORKER_TOKEN.")
    store = open_store(workspace, scratch := scratch_folder(workspace))
    servicer, unready = make(store, scratch), ""
    if (wanted := settings.text("DEVICE")) not in ("", "cpu", "cuda"):
        raise SetupError(f"HISTOLOOP_DEVICE is {wanted!r}. Set it to cuda, or unset it.")
    if wanted == "cuda" and servicer.device() != "cuda":
        _log.error(unready := "It was given a GPU, and has fallen back to the CPU. Check the driver and the image.")

    def register(server: grpc.Server) -> list[str]:
        rpc.add_WorkerServiceServicer_to_server(_Common(servicer, store), server)
        return [servicer.register(server), pb.DESCRIPTOR.services_by_name["WorkerService"].full_name]

    server = Server(register, listening, _TokenGate(token), monitor, unready)
    print(server.address, flush=True)
    logs.mute_libraries()
    with contextlib.suppress(KeyboardInterrupt):
        if is_child:
            # The pipe closes however the parent ends, kill -9 included.
            sys.stdin.buffer.read()
            return
        server.wait()
    server.drain()


class _TokenGate:
    def __init__(self, token: str) -> None:
        self._token = token.encode()

    @contextlib.contextmanager
    def admit(self, token: str, method: str, read: Callable[[], Any]) -> Iterator[Any]:
        if not hmac.compare_digest(token.encode(), self._token):
            raise AccessDenied(
                "The workers' token is missing or wrong. HISTOLOOP_WORKER_TOKEN must be the same for all."
            )
        yield read()


class _Common(rpc.WorkerServiceServicer):
    def __init__(self, servicer: Servicer, store: ObjectStore) -> None:
        self._servicer, self._store, self._epoch = servicer, store, ""

    def GetDevice(self, request: pb.GetDeviceRequest, context: grpc.ServicerContext) -> pb.GetDeviceResponse:
        return pb.GetDeviceResponse(device=self._servicer.device())

    def Forget(self, request: pb.ForgetRequest, context: grpc.ServicerContext) -> pb.ForgetResponse:
        if request.epoch != self._epoch:
            self._servicer.forget()
            self._store.forget()
            gc.collect()
            self._epoch = request.epoch
        return pb.ForgetResponse()
