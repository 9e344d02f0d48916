"""Workers that someone else runs. Any of them can take any call, so one that is lost costs only time."""

import socket
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Generic
from urllib.parse import urlsplit

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc

from histoloop.errors import AccessDenied, InvalidInput, Outage, SetupError, Timeout, Unavailable
from histoloop.transport.link import Endpoint, Request, Response, Stub
from histoloop.transport.status import error_of
from histoloop.v1 import worker_pb2 as pb
from histoloop_server import settings
from histoloop_server.observing import stages
from histoloop_server.orchestrator.workers.stubs import SHARDS_PER_REPLICA, Stubs

_MOST_LOSSES = 4
_PATIENCE_S = 20
_CHECK_TIMEOUT_S = 3
# Between looks for replicas: while some are missing, and otherwise.
_LOOK_S = (0.25, 3)
# After this long, a shard no longer gives way to those whose slide a replica already has.
_COURTESY_S = 10


@dataclass(eq=False)
class _Replica(Generic[Stub]):
    endpoint: Endpoint
    stubs: Stubs[Stub]
    epoch: str | None = None
    calls: int = 0
    shards: int = 0
    slides: deque[str] = field(default_factory=lambda: deque(maxlen=SHARDS_PER_REPLICA))


class Replicas(Generic[Stub]):
    """`urls` is a list with commas. Every address of each name is a replica, as with a headless Service."""

    def __init__(
        self, service: str, urls: str, stubs: Callable[[grpc.Channel], Stubs[Stub]], epoch: Callable[[], str]
    ) -> None:
        self._service, self._urls, self._stubs, self._epoch = service, urls, stubs, epoch
        token = settings.required("WORKER_TOKEN", "the secret that the orchestrator shares with its workers")
        try:
            self._names = [Endpoint.of_url(url.strip(), token, settings.file("TLS_CA")) for url in urls.split(",")]
        except InvalidInput:
            raise SetupError(
                f"HISTOLOOP_{service.upper()}_ADDRESS is {urls!r}. Give grpcs://host:port, or several with commas; "
                "grpc:// is only for this machine."
            ) from None
        self._deadline_s = settings.number("SHARD_DEADLINE_S", 1800)
        self._ready: dict[str, _Replica[Stub]] = {}
        self._waiting: list[str] = []
        self._changed, self._look_now = threading.Condition(), threading.Event()
        self._problem = "it has not been asked yet"
        threading.Thread(target=self._keep_looking, daemon=True).start()

    @property
    def count(self) -> int:
        return len(self._ready)

    def launch(self) -> None:
        """Someone else starts them."""

    def stop(self) -> None:
        """Someone else stops them."""

    def forget(self) -> None:
        """One that cannot be told now is told before it gets another call."""
        for replica in list(self._ready.values()):
            if not self._is_fit(replica):
                self._drop(replica)

    def call(
        self,
        method: Callable[[Stubs[Stub]], "grpc.UnaryUnaryMultiCallable[Request, Response]"],
        request: Request,
        timeout_s: float,
        share_of: str,
    ) -> Response:
        losses = 0
        while True:
            replica = self._take(share_of)
            try:
                # Several may have gone at once, and only a loss of one that was well can be this call's doing.
                if not losses or self._is_fit(replica):
                    headers = (*replica.endpoint.metadata, *stages.outgoing())
                    return method(replica.stubs)(
                        request, timeout=self._deadline_s if share_of else timeout_s, metadata=headers
                    )
            except grpc.RpcError as failure:
                error, losses = error_of(failure), losses + 1
                is_lost = type(error) is Unavailable or (share_of and isinstance(error, Timeout))
                if not is_lost:
                    raise error from None
                stages.count(f"{self._service} call lost")
                if losses == _MOST_LOSSES:
                    self._drop(replica)
                    raise type(error)(f"The {self._service} service failed to answer {losses} times: {error}") from None
            finally:
                with self._changed:
                    replica.calls, replica.shards = replica.calls - 1, replica.shards - bool(share_of)
                    self._changed.notify_all()
            self._drop(replica)

    def _take(self, share_of: str) -> _Replica[Stub]:
        start = last_seen = time.monotonic()
        with self._changed:
            self._waiting.append(share_of)
            try:
                while not (free := self._free(share_of, time.monotonic() < start + _COURTESY_S)):
                    stages.level(f"{self._service} waiting", len(self._waiting))
                    last_seen = time.monotonic() if self._ready else last_seen
                    if time.monotonic() > last_seen + _PATIENCE_S:
                        raise Outage(f"No {self._service} service is ready at {self._urls}: {self._problem}")
                    self._changed.wait(0.5)
            finally:
                self._waiting.remove(share_of)
                stages.level(f"{self._service} waiting", len(self._waiting))
            replica = min(free, key=lambda each: (each.calls, share_of not in each.slides))
            replica.calls, replica.shards = replica.calls + 1, replica.shards + bool(share_of)
            if share_of and share_of not in replica.slides:
                replica.slides.append(share_of)
            self._changed.notify_all()
        return replica

    def _free(self, share_of: str, gives_way: bool) -> list[_Replica[Stub]]:
        """A replica goes on with a slide that it has fetched, as long as shards of that wait."""
        return [
            each
            for each in self._ready.values()
            if not share_of
            or (
                each.shards < SHARDS_PER_REPLICA
                and (share_of in each.slides or not (gives_way and {*each.slides} & {*self._waiting}))
            )
        ]

    def _drop(self, replica: _Replica[Stub]) -> None:
        with self._changed:
            if self._ready.get(replica.endpoint.address) is replica:
                del self._ready[replica.endpoint.address]
        self._look_now.set()

    def _keep_looking(self) -> None:
        while True:
            self._look_now.clear()
            found = {endpoint.address: endpoint for name in self._names for endpoint in self._resolved(name)}
            for address, replica in list(self._ready.items()):
                # While the name does not resolve at all, those that are known may still be well.
                if (found and address not in found) or not (replica.calls or self._is_fit(replica)):
                    self._drop(replica)
            for address in found.keys() - self._ready.keys():
                replica, epoch = _Replica(found[address], self._stubs(found[address].open())), self._epoch()
                is_fit = self._is_fit(replica)
                with self._changed:
                    if is_fit and epoch == self._epoch():
                        self._ready[address] = replica
                        self._changed.notify_all()
            stages.level(f"{self._service} replicas", self.count)
            self._look_now.wait(_LOOK_S[0 < len(found) == self.count])

    def _resolved(self, name: Endpoint) -> list[Endpoint]:
        parts = urlsplit(f"//{name.address}")
        try:
            found = socket.getaddrinfo(parts.hostname, parts.port or 443, type=socket.SOCK_STREAM)
        except (OSError, ValueError) as error:
            self._problem = f"its name does not resolve ({error})."
            return []
        # A machine with both kinds of address is one replica.
        own = [str(where[0]) for family, *_, where in found if family == socket.AF_INET]
        hosts = own or [f"[{where[0]!s}]" for *_, where in found]
        return [replace(name, address=f"{host}:{parts.port or 443}", host=name.address) for host in hosts]

    def _is_fit(self, replica: _Replica[Stub]) -> bool:
        try:
            check = health_pb2_grpc.HealthStub(replica.stubs.channel).Check
            if (
                check(health_pb2.HealthCheckRequest(), timeout=_CHECK_TIMEOUT_S).status
                != health_pb2.HealthCheckResponse.SERVING
            ):
                self._problem = "it is running, but says that it is not ready. Its log has the reason."
                return False
            if replica.epoch != (epoch := self._epoch()):
                replica.stubs.common.Forget(
                    pb.ForgetRequest(epoch=epoch), timeout=30, metadata=replica.endpoint.metadata
                )
                replica.epoch = epoch
        except grpc.RpcError as failure:
            error = error_of(failure)
            self._problem = str(error) if isinstance(error, AccessDenied) else f"it does not answer ({error})."
            return False
        return True
