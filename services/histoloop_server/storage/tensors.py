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


def write_arrays(store: ObjectStore, key: str, arrays: Mapping[str, NDArray[Any]]) -> None:
    store.write(key, safetensors.numpy.save({name: np.ascontiguousarray(a) for name, a in arrays.items()}))


def read_arrays(store: ObjectStore, key: str) -> dict[str, NDArray[Any]]:
    return safetensors.numpy.load(store.read(key))


def write_shard(store: ObjectStore, key: str, embeddings: Floats, quality: NDArray[np.uint8]) -> None:
    write_arrays(store, key, {"embeddings": embeddings.astype(np.float32, copy=False), "quality": quality})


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
        order = np.argsort(self.shards, kind="stable")
        groups = np.split(order, np.flatnonzero(np.diff(self.shards[order])) + 1)
        pieces = [_mapped(store, self.keys[self.shards[rows[0]]])[self.offsets[rows]] for rows in groups]
        return np.concatenate(pieces)[np.argsort(order)]


def _mapped(store: ObjectStore, key: str) -> Floats:
    # safetensors itself reads only whole tensors or ranges, and a sample wants a few rows of every shard.
    with store.local_path(key).open("rb") as file:
        header_bytes = int.from_bytes(file.read(8), "little")
        entry = json.loads(file.read(header_bytes))["embeddings"]
        start = 8 + header_bytes + entry["data_offsets"][0]
        return np.asarray(np.memmap(file, "<f4", "r", start, tuple(entry["shape"])))
