import numpy as np
import pytest
import safetensors.numpy
from hypothesis import example, given
from hypothesis import strategies as st

import histoloop
from histoloop.transport.tensors import pack, unpack
from histoloop.v1.tensor_pb2 import StoredRows, Tensor
from histoloop_server.serving.rows import unpack_rows
from histoloop_server.storage.tensors import mapped_arrays, read_arrays
from tests.properties.damage import damaged_bytes, read_or_refused

EMBEDDINGS = np.arange(12, dtype=np.float32).reshape(2, 3, 2)
SHARDS = [safetensors.numpy.save({"embeddings": each, "turned_rows": np.arange(2)}) for each in EMBEDDINGS]


class Folder:
    def __init__(self, path):
        self.local_path = path.joinpath

    def read(self, key):
        return self.local_path(key).read_bytes()


@given(st.integers(0, 5), st.lists(st.integers(-1, 3) | st.just(2**62), max_size=3), st.binary(max_size=8))
@example(1, [1] * 70, b"a")
@example(1, [0, 2**62, 2**62], b"")
@example(1, [2**62] * 100_000, b"")
def test_a_tensor_is_what_its_message_says(dtype, shape, data):
    with read_or_refused("tensor"):
        array = unpack(Tensor(dtype=dtype, shape=shape, data=data))
        assert (list(array.shape), array.tobytes()) == (shape, data)


@given(st.lists(st.tuples(st.integers(0, 1), st.integers(0, 2)), min_size=1))
@example([(-1, 0)])
@example([(2, 0)])
@example([(0, -1)])
@example([(0, 3)])
@example([(0, 0.5)])
def test_stored_rows_are_the_ones_named_in_their_order(written, pairs):
    paths = [written(str(number), content) for number, content in enumerate(SHARDS)]
    shards, offsets = np.array(pairs).T
    message = StoredRows(shard_keys=["0", "1"], shards=pack(shards), offsets=pack(offsets))
    if all(shard in range(2) and offset in range(3) for shard, offset in pairs):
        np.testing.assert_array_equal(unpack_rows(message).read(Folder(paths[0].parent)), EMBEDDINGS[shards, offsets])
    else:
        with pytest.raises(histoloop.InvalidInput, match="row"):
            unpack_rows(message).read(Folder(paths[0].parent))


def test_each_stored_row_needs_a_shard_and_an_offset():
    with pytest.raises(histoloop.InvalidInput, match="stored rows"):
        unpack_rows(StoredRows(shard_keys=["0"], shards=pack(np.zeros(1, int)), offsets=pack(np.zeros(2, int))))


@given(damaged_bytes(SHARDS[0]))
@example(b"")
@example(SHARDS[0][:-8])
@example(SHARDS[0].replace(b"[3,2]", b"[2,2]"))
def test_a_mapped_object_is_what_safetensors_reads(written, content):
    store = Folder(written("shard", content).parent)
    with read_or_refused("shard"):
        read_arrays(store, "shard")
    with read_or_refused("shard"):
        np.testing.assert_equal(mapped_arrays(store, "shard"), safetensors.numpy.load(content))
