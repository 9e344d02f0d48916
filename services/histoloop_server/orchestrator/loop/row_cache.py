"""A vector for each of a table's rows, fetched when it is first needed."""

import threading
from collections.abc import Callable

import numpy as np

from histoloop_server.arrays import Floats, Integers

_MOST_BYTES = 256 << 20
_ROWS_PER_CALL = 32_768


class RowCache:
    def __init__(self, size: int, fetch: Callable[[Integers], Floats]) -> None:
        self._fetch = fetch
        self._lock = threading.Lock()
        self._slots = np.full(size, -1, np.int32)
        self._used = 0
        self._held: Floats | None = None

    def __call__(self, rows: Integers) -> Floats:
        with self._lock:
            # Even the answer about no rows has a width.
            self._fill(rows if len(rows) or self._held is not None else np.zeros(1, np.int64))
            assert self._held is not None
            return self._held[self._slots[rows]]

    def _fill(self, rows: Integers) -> None:
        missing = np.unique(rows[self._slots[rows] < 0])
        if self._held is not None and self._used + len(missing) > len(self._held):
            self._slots[:], self._used, self._held, missing = -1, 0, None, np.unique(rows)
        for start in range(0, len(missing), _ROWS_PER_CALL):
            some = missing[start : start + _ROWS_PER_CALL]
            found = self._fetch(some)
            if self._held is None:
                room = min(len(self._slots), max(_MOST_BYTES // found[0].nbytes, len(missing)))
                self._held = np.empty((room, found.shape[1]), np.float32)
            self._held[self._used : self._used + len(some)] = found
            self._slots[some] = self._used + np.arange(len(some))
            self._used += len(some)
