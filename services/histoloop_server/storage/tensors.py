"""Named arrays as safetensors objects."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from histoloop_server.arrays import Floats, Integers
from histoloop_server.storage.store import ObjectStore

_DTYPES = {"F32": "<f4", "I64": "<i8", "U8": "u1"}


def write_arrays(store: ObjectStore, key: str, arrays: Mapping[str, NDArray[Any]]) -> None:
    store.write(key, safetensors.numpy.save({name: np.ascontiguousarray(a) for name, a in arrays.items()}))


def read_arrays(store: ObjectStore, key: str) -> dict[str, NDArray[Any]]:
    return safetensors.numpy.load(store.read(key))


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
        pieces = [mapped_arrays(store, key)["embeddings"][self.offsets[rows]] for key, rows in self._by_shard()]
        return np.concatenate(pieces)[np.argsort(np.argsort(self.shards, kind="stable"))]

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
    # safetensors itself reads only whole tensors or ranges, and a sample wants a few rows of every shard.
    content = np.asarray(np.memmap(store.local_path(key), np.uint8, "r"))
    start = 8 + int.from_bytes(content[:8].tobytes(), "little")
    return {
        name: content[start:][slice(*entry["data_offsets"])].view(_DTYPES[entry["dtype"]]).reshape(entry["shape"])
        for name, entry in json.loads(content[8:start].tobytes()).items()
    }
