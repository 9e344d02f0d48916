"""Calls to a gRPC server that may be restarted, on another port, at any time."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Generic, TypeVar

import grpc

from histoloop.errors import Unavailable
from histoloop.transport.status import error_of

Stub = TypeVar("Stub")
Request = TypeVar("Request")
Response = TypeVar("Response")

SIZE_OPTIONS = [
    ("grpc.max_send_message_length", 256 << 20),
    ("grpc.max_receive_message_length", 256 << 20),
    # Error messages travel as metadata, and may list many files.
    ("grpc.max_metadata_size", 1 << 20),
]
USUAL_TIMEOUT_S = 900
# Downloading a large model, or running one over a pool on a CPU.
LONG_TIMEOUT_S = 4 * 3600
_ATTEMPTS = 3


@dataclass(frozen=True)
class Endpoint:
    address: str
    token: str = field(repr=False)
    tls: bool = False

    @property
    def metadata(self) -> tuple[tuple[str, str], ...]:
        return (("authorization", f"Bearer {self.token}"),)

    def open(self) -> grpc.Channel:
        # Without a pool of its own, a new channel would inherit an old one's reconnection delay.
        options = [*SIZE_OPTIONS, ("grpc.use_local_subchannel_pool", 1)]
        if self.tls:
            return grpc.secure_channel(self.address, grpc.ssl_channel_credentials(), options)
        return grpc.insecure_channel(self.address, [*options, ("grpc.enable_http_proxy", 0)])


class Link(Generic[Stub]):
    """Repeats a call whose server went away. Request ids and content-keyed objects make that safe.

    `reach` finds or starts the server and gives a channel to it. It runs at the first call and after
    each loss.
    """

    def __init__(
        self,
        name: str,
        stub: Callable[[grpc.Channel], Stub],
        reach: Callable[[], tuple[Endpoint, grpc.Channel]],
    ) -> None:
        self._name = name
        self._make_stub = stub
        self._reach = reach
        self._lock = threading.Lock()
        self._current: tuple[Endpoint, Stub] | None = None

    def connect(self) -> tuple[Endpoint, Stub]:
        with self._lock:
            if self._current is None:
                endpoint, channel = self._reach()
                self._current = endpoint, self._make_stub(channel)
            return self._current

    def call(
        self,
        method: Callable[[Stub], "grpc.UnaryUnaryMultiCallable[Request, Response]"],
        request: Request,
        timeout_s: float = USUAL_TIMEOUT_S,
    ) -> Response:
        for _ in range(_ATTEMPTS):
            endpoint, stub = used = self.connect()
            try:
                return method(stub)(request, timeout=timeout_s, metadata=endpoint.metadata)
            except grpc.RpcError as failure:
                error = error_of(failure)
            if not isinstance(error, Unavailable):
                raise error
            with self._lock:
                if self._current is used:
                    self._current = None
        raise Unavailable(f"The {self._name} stopped answering {_ATTEMPTS} times in a row: {error}")
