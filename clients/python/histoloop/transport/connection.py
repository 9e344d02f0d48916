"""One client's attachment to an orchestrator."""

import atexit
import contextlib
import copy
import os
import uuid
from collections.abc import Callable, Iterator, Sequence
from typing import Protocol, TypeVar

import grpc

from histoloop.errors import AccessDenied, Error, Outage, SetupError, Unavailable
from histoloop.transport.embedded import EmbeddedServer
from histoloop.transport.link import USUAL_TIMEOUT_S, Endpoint, Link, Request, Response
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


_PATIENCE_S = 60


class Connection:
    """Attributes:
    caller: The name that the token stands for.
    """

    def __init__(self, workspace: str, token: str | None, ca: str | os.PathLike[str] | None) -> None:
        self.client_id, self.caller = new_id(), ""
        self._headers: Sequence[tuple[str, str]] = ()
        self._target: Endpoint | EmbeddedServer
        if "://" in workspace:
            token = token or os.environ.get("HISTOLOOP_TOKEN", "")
            self._target = Endpoint.of_url(workspace, token, ca or os.environ.get("HISTOLOOP_TLS_CA"))
            if not is_token(token):
                raise AccessDenied(f"{workspace} needs a token. Pass token=..., or set HISTOLOOP_TOKEN.")
        else:
            self._target = EmbeddedServer(workspace)
        self._link = Link(
            "histoloop server", OrchestratorServiceStub, self._attach, 0 if self.is_embedded else _PATIENCE_S
        )
        self._closed = False
        self._link.connect()
        atexit.register(self.close)

    @property
    def is_embedded(self) -> bool:
        return isinstance(self._target, EmbeddedServer)

    def as_holder(self, token: str, headers: Sequence[tuple[str, str]]) -> "Connection":
        """The same attachment, for calls with another token. Closing it does nothing."""
        if not is_token(token):
            raise AccessDenied("No token was given. Open the link that you were sent, or sign in.")
        other = copy.copy(self)
        other._headers, other._closed = [*headers, ("authorization", f"Bearer {token}")], True
        return other

    def call(
        self,
        method: Callable[[OrchestratorServiceStub], "grpc.UnaryUnaryMultiCallable[Request, Response]"],
        request: Request,
        timeout_s: float = USUAL_TIMEOUT_S,
    ) -> Response:
        return self._link.call(method, request, timeout_s, self._headers)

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
            self._link.patience_s = 0
            reply = self.call(lambda api: api.Detach, pb.DetachRequest(client_id=self.client_id), timeout_s=10)
            if reply.exiting and isinstance(self._target, EmbeddedServer):
                # The stream ends with the server's process.
                with contextlib.suppress(grpc.RpcError):
                    next(self._presence, None)
                self._target.wait_for_exit()
        self._link.drop()
        self._channel.close()

    def _attach(self) -> tuple[Endpoint, grpc.Channel]:
        if self._closed:
            raise Error("This connection is closed. Open another with histoloop.connect().")
        if isinstance(self._target, Endpoint):
            try:
                return self._greet(self._target)
            except Outage:
                raise
            except Unavailable as error:
                raise Unavailable(
                    f"No histoloop server answers at {self._target.address}. Check the address, that "
                    f"`histoloop serve` is running there, and that HISTOLOOP_TLS_CA trusts its certificate. ({error})"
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
            greeting = next(presence)
        except grpc.RpcError as failure:
            channel.close()
            raise error_of(failure) from None
        if (version := greeting.server_version).split(".")[:2] != __version__.split(".")[:2]:
            channel.close()
            raise SetupError(
                f"The server at {endpoint.address} is histoloop {version} and this client is {__version__}. "
                "Install the same minor version on both."
            )
        self._channel, self._presence, self.caller = channel, presence, greeting.caller
        return endpoint, channel


def is_token(token: str) -> bool:
    return bool(token and token.isascii() and token.isprintable())
