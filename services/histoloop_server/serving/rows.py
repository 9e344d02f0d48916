"""`ShardRows` to and from its message."""

import numpy as np

from histoloop.errors import InvalidInput
from histoloop.transport.tensors import pack, unpack
from histoloop.v1.tensor_pb2 import StoredRows
from histoloop_server.storage.tensors import ShardRows


def pack_rows(rows: ShardRows) -> StoredRows:
    return StoredRows(
        shard_keys=rows.keys,
        shards=pack(rows.shards.astype(np.int32)),
        offsets=pack(rows.offsets.astype(np.int32)),
    )


def unpack_rows(rows: StoredRows) -> ShardRows:
    keys, shards, offsets = list(rows.shard_keys), unpack(rows.shards), unpack(rows.offsets)
    is_paired = shards.ndim == 1 and shards.shape == offsets.shape and shards.dtype.kind == offsets.dtype.kind == "i"
    if not is_paired or ((shards < 0) | (shards >= len(keys)) | (offsets < 0)).any():
        raise InvalidInput(f"The stored rows do not each name one of the {len(keys)} shards and a row in it.")
    return ShardRows(keys, shards, offsets)
