"""A cache of what was used last, which threads may share."""

import threading
from collections.abc import Callable
from typing import Generic, TypeVar

from cachetools import LRUCache

Key = TypeVar("Key")
Value = TypeVar("Value")


class Recent(Generic[Key, Value]):
    """It holds `most` values, or with `size_of` that much of them."""

    def __init__(self, most: int, size_of: Callable[[Value], int] | None = None) -> None:
        self._kept, self._lock = LRUCache[Key, Value](most, size_of), threading.Lock()

    def get(self, key: Key) -> Value | None:
        with self._lock:
            return self._kept.get(key)

    def __setitem__(self, key: Key, value: Value) -> None:
        with self._lock:
            self._kept[key] = value

    def clear(self) -> None:
        with self._lock:
            self._kept.clear()
