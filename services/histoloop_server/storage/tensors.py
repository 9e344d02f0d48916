"""Named arrays as safetensors objects."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from histoloop.errors import InvalidInput
from histoloop_server.arrays import Floats, Integers
from histoloop_server.storage.store import ObjectStore

_DTYPES = {"F32": "<f4", "I64": "<i8", "U8": "u1"}
# Up to one row in this many are read one by one.
_SCATTERED = 8
# A disk or a bucket answers several reads in the time of one.
_READERS = 4


def write_arrays(store: ObjectStore, key: str, arrays: Mapping[str, NDArray[Any]]) -> None:
    store.write(key, safetensors.numpy.save({name: np.ascontiguousarray(a) for name, a in arrays.items()}))


def read_arrays(store: ObjectStore, key: str) -> dict[str, NDArray[Any]]:
    content = store.read(key)
    with _decoding(key):
        return safetensors.numpy.load(content)


@dataclass(frozen=True)
class Shard:
    embeddings: Floats  # (patches, dimensions)
    quality: NDArray[np.uint8]  # (patches, 4)
    turned_rows: Integers  # (some,), ascending
    turned: Floats  # (some, dimensions): those patches' embeddings after a turn or a mirroring


@dataclass(frozen=True)
class ShardRows:
    """Row i is row `offsets[i]` of the shard `keys[shards[i]]`."""

    keys: Sequence[str]
    shards: Integers
    offsets: Integers

    def __len__(self) -> int:
        return len(self.shards)

    def __getitem__(self, rows: slice | Integers) -> "ShardRows":
        used, shards = np.unique(self.shards[rows], return_inverse=True)
        return ShardRows([self.keys[shard] for shard in used], shards, self.offsets[rows])

    def read(self, store: ObjectStore) -> Floats:
        """(rows, dimensions), of which there must be at least one."""
        shards = self._by_shard()

        def fill(some: Sequence[tuple[str, Integers]]) -> None:
            for key, rows in some:
                found[rows] = _some_rows(store, key, "embeddings", self.offsets[rows])

        first = _some_rows(store, shards[0][0], "embeddings", self.offsets[shards[0][1]])
        found = np.empty((len(self), first.shape[1]), first.dtype)
        found[shards[0][1]] = first
        with ThreadPoolExecutor(_READERS) as threads:
            list(threads.map(fill, [shards[start::_READERS] for start in range(1, min(len(shards), _READERS + 1))]))
        return found

    def read_changes(self, store: ObjectStore) -> Floats:
        """How turning changed the embedding, for those rows that were turned, in their order."""
        changes, found = [], []
        for key, rows in self._by_shard():
            shard = mapped_arrays(store, key)
            rows = rows[np.isin(self.offsets[rows], shard["turned_rows"])]
            turned = shard["turned"][np.searchsorted(shard["turned_rows"], self.offsets[rows])]
            changes.append(turned - shard["embeddings"][self.offsets[rows]])
            found.append(rows)
        return np.concatenate(changes)[np.argsort(np.concatenate(found))]

    def _by_shard(self) -> list[tuple[str, Integers]]:
        order = np.argsort(self.shards, kind="stable")
        groups = np.split(order, np.flatnonzero(np.diff(self.shards[order])) + 1)
        return [(self.keys[self.shards[rows[0]]], rows) for rows in groups]


def mapped_arrays(store: ObjectStore, key: str) -> dict[str, NDArray[Any]]:
    # safetensors itself copies whatever it reads, and a training step wants a little of every shard.
    path = store.local_path(key)
    # Opening it checks the header against the file's length.
    with _decoding(key), safetensors.safe_open(path, "numpy"):
        content = np.asarray(np.memmap(path, np.uint8, "r"))
        start = 8 + int.from_bytes(content[:8].tobytes(), "little")
        return {
            name: content[start:][slice(*entry["data_offsets"])].view(_DTYPES[entry["dtype"]]).reshape(entry["shape"])
            for name, entry in json.loads(content[8:start].tobytes()).items()
        }


@contextmanager
def _decoding(key: str) -> Iterator[None]:
    try:
        yield
    except (safetensors.SafetensorError, LookupError, TypeError, ValueError) as error:
        raise InvalidInput(f"The object {key} is damaged ({error!s:.200}). Restore it from a backup.") from error


def _some_rows(store: ObjectStore, key: str, name: str, rows: Integers) -> NDArray[Any]:
    """Of a matrix. Mapping the file would cost several times more, in page faults."""
    with store.local_path(key).open("rb", buffering=0) as file, _decoding(key):
        size = os.fstat(file.fileno()).st_size
        header = file.read(min(size, int.from_bytes(file.read(8), "little")))
        entry = json.loads(header)[name]
        start, kind = (
            8 + len(header) + entry["data_offsets"][0],
            np.dtype((_DTYPES[entry["dtype"]], entry["shape"][1:])),
        )
        first, last = entry["data_offsets"]
        if not 0 <= first <= last <= size - 8 - len(header) or last - first != entry["shape"][0] * kind.itemsize:
            raise ValueError("its header does not fit its length")
        # Beyond the matrix lie the other arrays, which would pass for rows.
        if rows.max(initial=-1) >= entry["shape"][0]:
            raise ValueError(f"it has no row {rows.max()}")
        if len(rows) * _SCATTERED > entry["shape"][0]:
            file.seek(start)
            return np.fromfile(file, kind, entry["shape"][0])[rows]
        pieces = []
        for row in rows.tolist():
            file.seek(start + row * kind.itemsize)
            pieces.append(file.read(kind.itemsize))
        return np.frombuffer(b"".join(pieces), kind)
