"""The one mapping between histoloop's errors and gRPC's status codes."""

import grpc

from histoloop import errors

_CODES: dict[type[errors.Error], grpc.StatusCode] = {
    errors.InvalidInput: grpc.StatusCode.INVALID_ARGUMENT,
    errors.UnreadableFile: grpc.StatusCode.DATA_LOSS,
    errors.NotFound: grpc.StatusCode.NOT_FOUND,
    errors.AlreadyExists: grpc.StatusCode.ALREADY_EXISTS,
    errors.AccessDenied: grpc.StatusCode.UNAUTHENTICATED,
    errors.Forbidden: grpc.StatusCode.PERMISSION_DENIED,
    errors.SetupError: grpc.StatusCode.FAILED_PRECONDITION,
    errors.Unavailable: grpc.StatusCode.UNAVAILABLE,
    errors.Timeout: grpc.StatusCode.DEADLINE_EXCEEDED,
    errors.JobFailed: grpc.StatusCode.ABORTED,
}
_ERRORS = {code: kind for kind, code in _CODES.items()}
_ERRORS[grpc.StatusCode.RESOURCE_EXHAUSTED] = errors.InvalidInput
# A server that is shutting down cancels the calls that reach it.
_ERRORS[grpc.StatusCode.CANCELLED] = errors.Unavailable


# These have no code of their own, so a trailer names them.
_NAMED: dict[type[errors.Error], grpc.StatusCode] = {
    errors.Outage: grpc.StatusCode.UNAVAILABLE,
    errors.StorageFull: grpc.StatusCode.RESOURCE_EXHAUSTED,
}
_TRAILER = "histoloop-error"


def code_of(error: errors.Error) -> grpc.StatusCode:
    return (_CODES | _NAMED).get(type(error), grpc.StatusCode.INTERNAL)


def trailers_of(error: errors.Error) -> tuple[tuple[str, str], ...]:
    return ((_TRAILER, type(error).__name__),)


def error_of(failure: grpc.RpcError) -> errors.Error:
    named = [str(each.value) for each in failure.trailing_metadata() or () if each.key == _TRAILER]
    for kind in _NAMED:
        if kind.__name__ in named:
            return kind(failure.details())
    too_large = failure.code() == grpc.StatusCode.RESOURCE_EXHAUSTED
    advice = ". One call carries at most 256 MiB: send it in parts." if too_large else ""
    return _ERRORS.get(failure.code(), errors.Error)(f"{failure.details()}{advice}")
