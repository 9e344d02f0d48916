"""A gRPC server on loopback, with a token, health checks, reflection and histoloop's error codes."""

import hmac
import logging
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from histoloop.errors import AccessDenied, Error, SetupError
from histoloop.transport.link import SIZE_OPTIONS
from histoloop.transport.status import code_of

_LONGEST_MESSAGE = 20_000
# Each attached client holds a thread; they are made only as needed.
_THREADS = 512

_log = logging.getLogger(__name__)


def start_server(register: Callable[[grpc.Server], str], port: int, token: str) -> tuple[grpc.Server, str]:
    """`register` adds a service and returns its full name. Gives the running server and its address."""
    server = grpc.server(
        ThreadPoolExecutor(_THREADS),
        interceptors=[_Guard(token)],
        options=[*SIZE_OPTIONS, ("grpc.so_reuseport", 0)],
    )
    name = register(server)
    checks = health.HealthServicer()
    checks.set(name, health_pb2.HealthCheckResponse.SERVING)
    health_pb2_grpc.add_HealthServicer_to_server(checks, server)
    reflection.enable_server_reflection([name, health.SERVICE_NAME, reflection.SERVICE_NAME], server)
    try:
        port = server.add_insecure_port(f"127.0.0.1:{port}")
    except RuntimeError as error:
        raise SetupError(f"Port {port} is in use. Choose another with --port.") from error
    server.start()
    return server, f"127.0.0.1:{port}"


def explain(error: Exception) -> Error:
    """What to tell the user about an exception. One that we did not foresee is logged."""
    if isinstance(error, Error):
        return error
    _log.error("Unexpected failure", exc_info=error)
    return Error(f"The server failed with {type(error).__name__}: {error}. Its log has the details.")


@contextmanager
def _as_status(context: grpc.ServicerContext) -> Iterator[None]:
    try:
        yield
    except Exception as raised:
        error = explain(raised)
        context.abort(code_of(error), str(error)[:_LONGEST_MESSAGE])


class _Guard(grpc.ServerInterceptor):
    def __init__(self, token: str) -> None:
        self._expected = f"Bearer {token}".encode()

    def intercept_service(self, continuation: Callable[..., Any], handler_call_details: grpc.HandlerCallDetails) -> Any:
        handler = continuation(handler_call_details)
        # Health checks tell nothing about the data, and probes carry no token.
        if handler is None or handler_call_details.method.startswith(f"/{health.SERVICE_NAME}/"):
            return handler
        given = str(dict(handler_call_details.invocation_metadata).get("authorization", ""))
        if not hmac.compare_digest(given.encode(), self._expected):
            return grpc.stream_stream_rpc_method_handler(_refuse)

        def unary(request: Any, context: grpc.ServicerContext) -> Any:
            with _as_status(context):
                return handler.unary_unary(request, context)

        def stream(request: Any, context: grpc.ServicerContext) -> Iterator[Any]:
            with _as_status(context):
                yield from handler.unary_stream(request, context)

        return handler._replace(unary_unary=handler.unary_unary and unary, unary_stream=handler.unary_stream and stream)


def _refuse(requests: Iterator[Any], context: grpc.ServicerContext) -> Iterator[Any]:
    with _as_status(context):
        raise AccessDenied("The token is missing or wrong. Pass the one that the server was started with.")
