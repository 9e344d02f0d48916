"""`ShardRows` to and from its message."""

import numpy as np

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
    return ShardRows(list(rows.shard_keys), unpack(rows.shards), unpack(rows.offsets))
