import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra import numpy as arrays

import histoloop
from histoloop.transport.tensors import pack, unpack
from histoloop.v1 import tensor_pb2


@given(
    arrays.arrays(
        arrays.from_dtype(np.dtype("u1")).map(lambda i: np.dtype(["u1", ">i4", "i8", "f4"][i % 4])),
        arrays.array_shapes(min_side=0),
        # A test of a network, earlier in this process, has them flushed to zero.
        elements={"allow_subnormal": False},
    )
)
def test_an_array_survives_the_wire(array):
    np.testing.assert_array_equal(unpack(tensor_pb2.Tensor.FromString(pack(array.T).SerializeToString())), array.T)


@pytest.mark.parametrize(("dtype", "shape"), [(0, [4]), (4, [2]), (1, [-2, -2])])
def test_a_tensor_that_does_not_add_up_is_refused(dtype, shape):
    with pytest.raises(histoloop.InvalidInput, match="cannot hold 4 bytes"):
        unpack(tensor_pb2.Tensor(dtype=dtype, shape=shape, data=b"1234"))


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("http://127.0.0.1:1", "not a workspace"),
        ("grpc://example.invalid:1", "unencrypted"),
        ("grpc://", "not a workspace"),
    ],
)
def test_a_bad_url_is_refused_before_any_connection(url, message):
    with pytest.raises(histoloop.InvalidInput, match=message):
        histoloop.connect(url, token="secret")


def test_a_file_cannot_be_a_workspace(tmp_path):
    (tmp_path / "taken").touch()
    with pytest.raises(histoloop.InvalidInput, match="taken cannot be a workspace"):
        histoloop.connect(tmp_path / "taken")
