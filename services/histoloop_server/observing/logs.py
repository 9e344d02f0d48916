"""A line of JSON for each event."""

import contextlib
import faulthandler
import json
import logging
import os
import sys
import traceback
from contextvars import ContextVar
from datetime import UTC, datetime
from functools import cache

request_id = ContextVar("request_id", default="")


def start(service: str, level: int) -> None:
    stream = os.fdopen(descriptor(), "w")
    (handler := logging.StreamHandler(stream)).setFormatter(_Formatter(service))
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.getLogger("histoloop_server").setLevel(level)
    logging.captureWarnings(True)
    logging.raiseExceptions = False
    faulthandler.enable(stream)


@cache
def descriptor() -> int:
    """The log's own, which outlasts `mute_libraries`."""
    return os.dup(sys.stderr.fileno())


def mute_libraries() -> None:
    """Decoders write the names of files straight to standard error. Call this once start-up can no longer fail."""
    with contextlib.suppress(OSError), open(os.devnull, "w") as nowhere:  # noqa: PTH123
        for stream in (sys.stdout, sys.stderr):
            os.dup2(nowhere.fileno(), stream.fileno())


class _Formatter(logging.Formatter):
    def __init__(self, service: str) -> None:
        super().__init__()
        self._service = service

    def format(self, record: logging.LogRecord) -> str:
        # Another library's words may quote the data, so only where they came from is kept.
        is_own = record.name.startswith("histoloop_server")
        entry: dict[str, object] = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "service": self._service,
            "request_id": request_id.get(),
            "event": record.getMessage() if is_own else f"{record.name} spoke at {record.filename}:{record.lineno}",
            **getattr(record, "fields", {}),
        }
        error, causes = record.exc_info[1] if record.exc_info else None, list[object]()
        while error and len(causes) < 5:
            frames = [
                f"{frame.filename}:{frame.lineno} {frame.name}" for frame in traceback.extract_tb(error.__traceback__)
            ]
            causes.append({"type": type(error).__name__, "frames": frames})
            error = error.__cause__ or error.__context__
        return json.dumps(entry | ({"errors": causes} if causes else {}))
