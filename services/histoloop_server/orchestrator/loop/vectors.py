"""A pool's vectors in one space, fetched as they are needed."""

import threading

import numpy as np

from histoloop_server.arrays import Floats, Integers
from histoloop_server.orchestrator.loop.pool import Pool
from histoloop_server.orchestrator.strategies.strategy import SpaceName
from histoloop_server.orchestrator.workers.outliers import Outliers

# At 128 dimensions, 256 MiB.
_MOST_ROWS = 262_144
_ROWS_PER_CALL = 32_768


class Vectors:
    def __init__(self, outliers: Outliers, pool: Pool, space_key: str) -> None:
        self.pool = pool
        self.space_key = space_key
        self._outliers = outliers
        self._lock = threading.Lock()
        self._slots = np.full(len(pool), -1, np.int32)
        self._used = 0
        self._held: Floats | None = None

    def __call__(self, rows: Integers, space: SpaceName) -> Floats:
        with self._lock:
            # Even the answer about no rows has a width.
            self._fetch(rows if len(rows) else np.zeros(1, np.int64))
            assert self._held is not None
            return np.asarray(self._held[int(space == "smooth"), self._slots[rows]])

    def _fetch(self, rows: Integers) -> None:
        missing = np.unique(rows[self._slots[rows] < 0])
        if self._held is not None and self._used + len(missing) > self._held.shape[1]:
            self._slots[:], self._used, self._held, missing = -1, 0, None, np.unique(rows)
        for start in range(0, len(missing), _ROWS_PER_CALL):
            some = missing[start : start + _ROWS_PER_CALL]
            both = np.stack(self._outliers.map_vectors(self.space_key, self.pool.table.stored[some]))
            if self._held is None:
                room = min(len(self.pool), max(_MOST_ROWS, len(missing)))
                self._held = np.empty((2, room, both.shape[2]), np.float32)
            self._held[:, self._used : self._used + len(some)] = both
            self._slots[some] = self._used + np.arange(len(some))
            self._used += len(some)
