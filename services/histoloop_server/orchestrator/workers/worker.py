"""What the workers' clients share."""

from collections.abc import Callable
from pathlib import Path
from typing import Generic

import grpc

from histoloop.errors import Outage, Unavailable
from histoloop.transport.link import USUAL_TIMEOUT_S, Request, Response, Stub
from histoloop.v1 import worker_pb2 as pb
from histoloop_server import settings
from histoloop_server.observing.stages import stage
from histoloop_server.orchestrator.workers.processes import ChildWorker
from histoloop_server.orchestrator.workers.replicas import Replicas
from histoloop_server.orchestrator.workers.stubs import Stubs


class Crashed(Unavailable):
    """Each worker that was given the call died of it."""


class Worker(Generic[Stub]):
    def __init__(
        self, service: str, stub: Callable[[grpc.Channel], Stub], workspace: Path, epoch: Callable[[], str]
    ) -> None:
        def stubs(channel: grpc.Channel) -> Stubs[Stub]:
            return Stubs(stub, channel)

        self.service, urls = service, settings.text(f"{service.upper()}_ADDRESS")
        self.process = Replicas(service, urls, stubs, epoch) if urls else ChildWorker(service, workspace, stubs, epoch)

    def device(self) -> str:
        return self.process.call(lambda api: api.common.GetDevice, pb.GetDeviceRequest(), USUAL_TIMEOUT_S, "").device

    def _call(
        self,
        method: Callable[[Stub], "grpc.UnaryUnaryMultiCallable[Request, Response]"],
        request: Request,
        timeout_s: float = USUAL_TIMEOUT_S,
        share_of: str = "",
    ) -> Response:
        """`share_of` names the slide that it is a shard of. Such a call waits until a replica has room for it."""
        try:
            with stage(f"{self.service} {type(request).__name__.removesuffix('Request')}"):
                return self.process.call(lambda api: method(api.own), request, timeout_s, share_of)
        except Unavailable as error:
            raise error if isinstance(error, Outage) else Crashed(str(error)) from None
