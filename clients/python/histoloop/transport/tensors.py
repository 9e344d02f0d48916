"""Arrays to and from `Tensor` messages."""

from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from histoloop.errors import InvalidInput
from histoloop.v1 import tensor_pb2 as pb

_DTYPES: dict[pb.DataType.ValueType, np.dtype[Any]] = {
    pb.DATA_TYPE_UINT8: np.dtype("u1"),
    pb.DATA_TYPE_INT32: np.dtype("<i4"),
    pb.DATA_TYPE_INT64: np.dtype("<i8"),
    pb.DATA_TYPE_FLOAT32: np.dtype("<f4"),
}
_CODES = {dtype: code for code, dtype in _DTYPES.items()}


def pack(array: NDArray[Any]) -> pb.Tensor:
    """Floats of any width travel as float32."""
    dtype = np.dtype("<f4") if array.dtype.kind == "f" else array.dtype.newbyteorder("<")
    return pb.Tensor(dtype=_CODES[dtype], shape=array.shape, data=array.astype(dtype, copy=False).tobytes())


def unpack(tensor: pb.Tensor) -> NDArray[Any]:
    """The array is read-only."""
    data, shape, dtype = tensor.data, tuple(tensor.shape), _DTYPES.get(tensor.dtype)
    if dtype is not None and min(shape, default=0) >= 0:
        with suppress(ValueError):
            return np.frombuffer(data, dtype).reshape(shape)
    raise InvalidInput(f"A tensor of type {tensor.dtype} and shape {shape!s:.100} cannot hold {len(data)} bytes.")
