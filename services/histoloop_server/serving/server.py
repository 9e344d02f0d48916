"""A gRPC server with TLS, a gate, health checks, reflection and histoloop's error codes."""

import logging
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from typing import Any, Protocol

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from histoloop.errors import Error, InvalidInput, SetupError
from histoloop.transport.link import SIZE_OPTIONS
from histoloop.transport.status import code_of, trailers_of
from histoloop_server import settings
from histoloop_server.observing import stages
from histoloop_server.observing.logs import request_id
from histoloop_server.observing.monitor import Monitor
from histoloop_server.settings import Listening
from histoloop_server.storage.store import as_full

_LONGEST_MESSAGE = 20_000
# Each attached client holds a thread; they are made only as needed.
_THREADS = 1024
# Callers ping, to notice a frozen server; and so does it, to let go of a client that has vanished.
_PINGS = [
    ("grpc.http2.max_ping_strikes", 0),
    ("grpc.keepalive_time_ms", 120_000),
    ("grpc.http2.max_pings_without_data", 0),
]

_log = logging.getLogger(__name__)


class Gate(Protocol):
    def admit(self, token: str, method: str, read: Callable[[], Any]) -> AbstractContextManager[Any]:
        """Gives the request, which it reads only for a caller whom it knows; or raises."""


class Server:
    """`register` adds services, and gives their full names."""

    def __init__(
        self,
        register: Callable[[grpc.Server], list[str]],
        listening: Listening,
        gate: Gate,
        monitor: Monitor,
        unready: str = "",
    ) -> None:
        self._server = grpc.server(
            ThreadPoolExecutor(_THREADS),
            interceptors=[_Guard(gate)],
            options=[*SIZE_OPTIONS, *_PINGS, ("grpc.so_reuseport", 0)],
        )
        self._names, self._checks, self._monitor = register(self._server), health.HealthServicer(), monitor
        health_pb2_grpc.add_HealthServicer_to_server(self._checks, self._server)
        reflection.enable_server_reflection([*self._names, health.SERVICE_NAME, reflection.SERVICE_NAME], self._server)
        wanted = listening.address(listening.port)
        try:
            if listening.tls:
                certificate, key = (path.read_bytes() for path in listening.tls)
                port = self._server.add_secure_port(wanted, grpc.ssl_server_credentials([(key, certificate)]))
            else:
                port = self._server.add_insecure_port(wanted)
        except RuntimeError as error:
            raise SetupError(f"{wanted} is in use, or is not this machine's. Choose another with --port.") from error
        self.address = listening.address(port)
        self.url = f"{'grpcs' if listening.tls else 'grpc'}://{self.address}"
        self._announce(unready)
        self._server.start()

    def wait(self, timeout_s: float | None = None) -> None:
        self._server.wait_for_termination(timeout_s)

    def drain(self, meanwhile: Callable[[], None] = lambda: None) -> None:
        """Takes no new call, and gives those in hand time to finish."""
        self._announce("It is shutting down.")
        _log.info("draining")
        stopped = self._server.stop(settings.number("DRAIN_S", 60))
        meanwhile()
        stopped.wait()

    def _announce(self, unready: str) -> None:
        states = health_pb2.HealthCheckResponse
        for name in ("", *self._names):
            self._checks.set(name, states.NOT_SERVING if unready else states.SERVING)
        self._monitor.unready = unready


def explain(error: Exception) -> Error:
    """What to tell the user about an exception. One that we did not foresee is logged."""
    if known := error if isinstance(error, Error) else as_full(error, "A server's disk"):
        return known
    _log.error("Unexpected failure", exc_info=error)
    return Error(f"The server failed with {type(error).__name__}: {error}. Its log has more, under {request_id.get()}.")


class _Guard(grpc.ServerInterceptor):
    def __init__(self, gate: Gate) -> None:
        self._gate = gate

    def intercept_service(self, continuation: Callable[..., Any], handler_call_details: grpc.HandlerCallDetails) -> Any:
        handler = continuation(handler_call_details)
        # Health checks tell nothing about the data, and probes carry no token.
        if handler is None or handler_call_details.method.startswith(f"/{health.SERVICE_NAME}/"):
            return handler
        method = handler_call_details.method.rpartition("/")[2]
        headers = {name: str(value) for name, value in handler_call_details.invocation_metadata}

        @contextmanager
        def admitted(requests: Iterator[Any], context: grpc.ServicerContext) -> Iterator[Any]:
            def read() -> Any:
                try:
                    return requests if handler.request_streaming else next(requests)
                except (StopIteration, grpc.RpcError):
                    raise InvalidInput("The request did not arrive whole. Send it again.") from None

            try:
                with stages.call(method, headers):
                    try:
                        with self._gate.admit(
                            headers.get("authorization", "").removeprefix("Bearer "), method, read
                        ) as request:
                            yield request
                    except Exception as raised:
                        raise explain(raised) from None
            except Error as error:
                context.set_trailing_metadata(trailers_of(error))
                context.abort(code_of(error), str(error)[:_LONGEST_MESSAGE])

        def unary(requests: Iterator[Any], context: grpc.ServicerContext) -> Any:
            with admitted(requests, context) as request:
                return handler.unary_unary(request, context)

        def stream(requests: Iterator[Any], context: grpc.ServicerContext) -> Iterator[Any]:
            with admitted(requests, context) as request:
                yield from (handler.unary_stream or handler.stream_stream)(request, context)

        # As streams, so that a stranger's request is never read.
        coding = handler.request_deserializer, handler.response_serializer
        if handler.response_streaming:
            return grpc.stream_stream_rpc_method_handler(stream, *coding)
        return grpc.stream_unary_rpc_method_handler(unary, *coding)
