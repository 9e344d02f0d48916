"""One client's attachment to an orchestrator."""

import atexit
import contextlib
import ipaddress
import os
import uuid
from collections.abc import Callable, Iterator
from typing import Protocol, TypeVar
from urllib.parse import urlsplit

import grpc

from histoloop.errors import AccessDenied, Error, InvalidInput, SetupError, Unavailable
from histoloop.transport.embedded import EmbeddedServer
from histoloop.transport.link import USUAL_TIMEOUT_S, Endpoint, Link
from histoloop.transport.status import error_of
from histoloop.v1 import orchestrator_pb2 as pb
from histoloop.v1.orchestrator_pb2_grpc import OrchestratorServiceStub
from histoloop.version import __version__


class _PageRequest(Protocol):
    page_token: str


class _Page(Protocol):
    next_page_token: str


PageRequest = TypeVar("PageRequest", bound=_PageRequest)
Page = TypeVar("Page", bound=_Page)


def new_id() -> str:
    return uuid.uuid4().hex


class Connection(Link[OrchestratorServiceStub]):
    def __init__(self, workspace: str | os.PathLike[str], token: str | None) -> None:
        super().__init__("histoloop server", OrchestratorServiceStub, self._attach)
        self.client_id = new_id()
        self._target = (
            _remote_endpoint(str(workspace), token or os.environ.get("HISTOLOOP_TOKEN", ""))
            if "://" in str(workspace)
            else EmbeddedServer(workspace)
        )
        self._closed = False
        self.connect()
        atexit.register(self.close)

    @property
    def is_embedded(self) -> bool:
        return isinstance(self._target, EmbeddedServer)

    def pages(
        self,
        method: Callable[[OrchestratorServiceStub], "grpc.UnaryUnaryMultiCallable[PageRequest, Page]"],
        request: PageRequest,
        timeout_s: float = USUAL_TIMEOUT_S,
    ) -> Iterator[Page]:
        while True:
            page = self.call(method, request, timeout_s)
            yield page
            if not page.next_page_token:
                return
            request.page_token = page.next_page_token

    def close(self) -> None:
        """If the server is leaving with us, wait until it has gone."""
        if self._closed:
            return
        self._closed = True
        atexit.unregister(self.close)
        with contextlib.suppress(Error):
            reply = self.call(lambda api: api.Detach, pb.DetachRequest(client_id=self.client_id), timeout_s=10)
            if reply.exiting and isinstance(self._target, EmbeddedServer):
                # The stream ends with the server's process.
                with contextlib.suppress(grpc.RpcError):
                    next(self._presence, None)
                self._target.wait_for_exit()
        self._current = None
        self._channel.close()

    def _attach(self) -> tuple[Endpoint, grpc.Channel]:
        if self._closed:
            raise Error("This connection is closed. Open another with histoloop.connect().")
        if isinstance(self._target, Endpoint):
            try:
                return self._greet(self._target)
            except Unavailable as error:
                raise Unavailable(
                    f"No histoloop server answers at {self._target.address}. Check the address, and that "
                    f"`histoloop serve` is running there. ({error})"
                ) from None
        endpoints = self._target.endpoints()
        while True:
            endpoint = next(endpoints)
            # A killed server leaves its address behind, and another may have taken the port since.
            with contextlib.suppress(Unavailable, AccessDenied):
                return self._greet(endpoint)

    def _greet(self, endpoint: Endpoint) -> tuple[Endpoint, grpc.Channel]:
        channel = endpoint.open()
        # No deadline: the open stream is how the server knows that we are still here.
        presence = OrchestratorServiceStub(channel).Attach(
            pb.AttachRequest(client_id=self.client_id), metadata=endpoint.metadata
        )
        try:
            version = next(presence).server_version
        except grpc.RpcError as failure:
            channel.close()
            raise error_of(failure) from None
        if version.split(".")[:2] != __version__.split(".")[:2]:
            channel.close()
            raise SetupError(
                f"The server at {endpoint.address} is histoloop {version} and this client is {__version__}. "
                "Install the same minor version on both."
            )
        self._channel, self._presence = channel, presence
        return endpoint, channel


def _remote_endpoint(url: str, token: str) -> Endpoint:
    parts = urlsplit(url)
    if parts.scheme not in ("grpc", "grpcs") or not parts.hostname:
        raise InvalidInput(f"{url} is not a workspace. Give a folder, or a URL such as grpcs://host:443.")
    if parts.scheme == "grpc" and not is_loopback(parts.hostname):
        raise InvalidInput(f"{url} would send your token unencrypted to another machine. Use grpcs://.")
    if not (token and token.isascii() and token.isprintable()):
        raise AccessDenied(f"{url} needs the server's token. Pass token=..., or set HISTOLOOP_TOKEN.")
    return Endpoint(parts.netloc, token, tls=parts.scheme == "grpcs")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
