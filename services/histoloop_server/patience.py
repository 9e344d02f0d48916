"""Waiting for another service."""

import time
from collections.abc import Callable
from typing import TypeVar

from histoloop.errors import Unavailable

Result = TypeVar("Result")

_PATIENCE_S = 60


def patiently(start: Callable[[], Result]) -> Result:
    """What a service needs may be starting beside it."""
    deadline = time.monotonic() + _PATIENCE_S
    while True:
        try:
            return start()
        except Unavailable:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.5)
