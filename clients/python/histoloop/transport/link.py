"""Calls to a gRPC server that may be restarted, on another port, at any time."""

import itertools
import os
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Generic, TypeVar
from urllib.parse import urlsplit

import grpc

from histoloop.errors import InvalidInput, Outage, Unavailable
from histoloop.hosts import is_loopback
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


# A frozen server takes connections and never answers.
_PING_OPTIONS = [
    ("grpc.keepalive_time_ms", 4000),
    ("grpc.keepalive_timeout_ms", 10_000),
    ("grpc.http2.ping_timeout_ms", 10_000),
    ("grpc.http2.max_pings_without_data", 0),
]


@dataclass(frozen=True)
class Endpoint:
    """Attributes:
    authority: PEM certificates to trust in place of the usual ones.
    host: The name that its certificate must have, if that is not the address's.
    """

    address: str
    token: str = field(repr=False)
    tls: bool = False
    authority: bytes | None = field(default=None, repr=False)
    host: str = ""
    is_remote: bool = False

    @classmethod
    def of_url(cls, url: str, token: str, authority_file: str | os.PathLike[str] | None) -> "Endpoint":
        parts = urlsplit(url)
        if parts.scheme not in ("grpc", "grpcs") or not parts.hostname:
            raise InvalidInput(f"{url} is not a workspace. Give a folder, or a URL such as grpcs://host:443.")
        if parts.scheme == "grpc" and not is_loopback(parts.hostname):
            raise InvalidInput(f"{url} would send your token unencrypted to another machine. Use grpcs://.")
        try:
            authority = Path(authority_file).expanduser().read_bytes() if authority_file else None
        except OSError as error:
            raise InvalidInput(
                f"The authority's certificate {authority_file} cannot be read ({error.strerror})."
            ) from error
        return cls(parts.netloc, token, parts.scheme == "grpcs", authority, is_remote=True)

    @property
    def metadata(self) -> tuple[tuple[str, str], ...]:
        return (("authorization", f"Bearer {self.token}"),)

    def open(self) -> grpc.Channel:
        # Without a pool of its own, a new channel would inherit an old one's reconnection delay.
        options: list[tuple[str, int | str]] = [*SIZE_OPTIONS, ("grpc.use_local_subchannel_pool", 1)]
        options += _PING_OPTIONS if self.is_remote else []
        options += [("grpc.default_authority", self.host)] if self.host else []
        options += [("grpc.enable_http_proxy", 0)] if self.host or not self.tls else []
        if self.tls:
            return grpc.secure_channel(self.address, grpc.ssl_channel_credentials(self.authority), options)
        return grpc.insecure_channel(self.address, options)


class Link(Generic[Stub]):
    """Repeats a call whose server went away. Request ids and content-keyed objects make that safe.

    `reach` finds or starts the server and gives a channel to it. It runs at the first call and after
    each loss. A server that someone else starts is waited for, for `patience_s`.
    """

    def __init__(
        self,
        name: str,
        stub: Callable[[grpc.Channel], Stub],
        reach: Callable[[], tuple[Endpoint, grpc.Channel]],
        patience_s: float = 0,
    ) -> None:
        self._name, self.patience_s = name, patience_s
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

    def drop(self) -> None:
        self._current = None

    def call(
        self,
        method: Callable[[Stub], "grpc.UnaryUnaryMultiCallable[Request, Response]"],
        request: Request,
        timeout_s: float = USUAL_TIMEOUT_S,
        headers: Sequence[tuple[str, str]] = (),
    ) -> Response:
        """`headers` go before the endpoint's own."""
        first_loss = None
        for attempt in itertools.count(1):
            used = None
            try:
                endpoint, stub = used = self.connect()
                return method(stub)(
                    request, timeout=timeout_s, metadata=(*dict([*endpoint.metadata, *headers]).items(),)
                )
            except grpc.RpcError as failure:
                error = error_of(failure)
            except Unavailable as unreached:
                error = unreached
            if not isinstance(error, Unavailable):
                raise error
            with self._lock:
                if self._current is used and not isinstance(error, Outage):
                    self._current = None
            first_loss = first_loss or time.monotonic()
            if attempt >= _ATTEMPTS and time.monotonic() >= first_loss + self.patience_s:
                break
            time.sleep(min(1, 0.05 * attempt, self.patience_s))
        raise error if isinstance(error, Outage) else Unavailable(f"The {self._name} keeps failing to answer: {error}")
