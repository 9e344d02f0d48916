"""Makes an encoder's ONNX file: by copy from the user's own, and in int8."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import onnx

from histoloop.errors import InvalidInput
from histoloop_server.features.encoders.bundle import IMAGENET_MEAN, IMAGENET_STD, Choice, Preprocessing
from histoloop_server.features.encoders.processor import read_processor
from histoloop_server.features.encoders.synthetic import stained_pictures
from histoloop_server.graphs import LARGEST_SINGLE_FILE

_INPUT_TYPES: dict[int, str] = {
    onnx.TensorProto.FLOAT: "float32",
    onnx.TensorProto.FLOAT16: "float16",
    onnx.TensorProto.UINT8: "uint8",
}


def copy_onnx(source: Path, target: Path, choice: Choice) -> tuple[Preprocessing, list[str]]:
    """Gives the preprocessing, from the file's input and what lies beside it, and any warnings."""
    model = onnx.load(source)
    weights = {constant.name for constant in model.graph.initializer}
    inputs = [value.type.tensor_type for value in model.graph.input if value.name not in weights]
    shape = [axis.dim_value for axis in inputs[0].shape.dim] if len(inputs) == 1 else []
    if len(shape) != 4 or inputs[0].elem_type not in _INPUT_TYPES:
        raise InvalidInput("It must take one input: pictures as (batch, 3, side, side) or (batch, side, side, 3).")
    large = sum(len(constant.raw_data) for constant in model.graph.initializer) > LARGEST_SINGLE_FILE
    onnx.save(model, target, save_as_external_data=large, location=f"{target.name}.data")

    dtype = _INPUT_TYPES[inputs[0].elem_type]
    published = read_processor(source.parent, 224)
    warnings = []
    if not (published or choice.mean or dtype == "uint8"):
        warnings.append(
            f"{source.name} does not say how its input is normalised, so ImageNet's mean and standard deviation "
            "are used. If the model was trained with others, pass histoloop.Encoder(path, mean=..., std=...)."
        )
    own = published or Preprocessing(224, IMAGENET_MEAN, IMAGENET_STD)
    return replace(own, input_px=shape[2] or own.input_px, channels_last=shape[3] == 3, dtype=dtype), warnings


def quantise(path: Path, preprocessing: Preprocessing) -> None:
    """Static int8, in place. Calibrated on fixed pictures, so that the encoder does not depend on anyone's data."""
    from onnxruntime import quantization

    model = onnx.load(path)
    given = model.graph.input[0]
    batch = given.type.tensor_type.shape.dim[0].dim_value or 1
    pictures = stained_pictures(64 // batch * batch or batch, preprocessing.input_px, seed=1)
    feeds = ({given.name: preprocessing(pictures[i : i + batch])} for i in range(0, len(pictures), batch))
    quantization.quantize_static(
        model,
        path,
        _Calibration(feeds),
        op_types_to_quantize=["Conv", "Add", "MaxPool", "Relu", "MatMul", "Gemm"],
        per_channel=True,
        # With 8-bit weights, processors without VNNI saturate and give different embeddings.
        reduce_range=True,
        activation_type=quantization.QuantType.QUInt8,
        weight_type=quantization.QuantType.QInt8,
    )


class _Calibration:
    def __init__(self, feeds: Iterator[dict[str, Any]]) -> None:
        self._feeds = feeds

    def get_next(self) -> dict[str, Any] | None:
        return next(self._feeds, None)
