"""An encoder and its preprocessing as one ONNX graph, from "pixels" to "embedding"."""

from pathlib import Path

import numpy as np
import onnx

from histoloop.errors import InvalidInput
from histoloop_server import graphs
from histoloop_server.features.encoders.bundle import ONNX_MODEL, Manifest
from histoloop_server.features.encoders.runtimes import OnnxRuntime

# By the output's rank, as `OnnxRuntime` does it.
_POOLING = {
    2: "Identity (floats)",
    3: "Gather <axis = 1> (floats, first)",
    4: "ReduceMean <keepdims = 0> (floats, sides)",
}


def encoder_graph(folder: Path, manifest: Manifest) -> onnx.ModelProto:
    if manifest.runtime != "onnxruntime" or len(manifest.files) > 1:
        cause = "is too large for one" if manifest.runtime == "onnxruntime" else "cannot be written as an"
        raise InvalidInput(f"The encoder {manifest.name} {cause} ONNX file. Move the model as an archive.")
    own, (rank, batch) = manifest.preprocessing, OnnxRuntime(folder, manifest).signature()
    is_raw = own.dtype == "uint8"
    mean, std = (np.array(values, np.float32)[:, None, None] for values in (own.mean, own.std))
    order = "0, 2, 3, 1" if own.channels_last else "0, 1, 2, 3"
    normalising = graphs.piece(
        f"""normalising (float[] resized) => (float[] encoder_input) {{
            scaled = Mul (resized, scale)
            centred = Sub (scaled, offset)
            laid_out = Transpose <perm = [{order}]> (centred)
            encoder_input = Cast <to = {onnx.helper.np_dtype_to_tensor_dtype(np.dtype(own.dtype))}> (laid_out)
        }}""",
        {"scale": 1.0 if is_raw else 1 / (255 * std), "offset": 0.0 if is_raw else mean / std},
    )
    pooling = graphs.piece(
        f"""pooling (float[] encoder_output) => (float[n, dimensions] embedding) {{
            floats = Cast <to = 1> (encoder_output)
            embedding = {_POOLING[rank]}
        }}""",
        {3: {"first": np.array(0)}, 4: {"sides": np.array([2, 3])}}.get(rank, {}),
    )
    resizing = graphs.resizing("pixels", "resized", own.input_px, own.resampling)
    if batch:
        resizing.graph.input[0].type.tensor_type.shape.dim[0].dim_value = batch
    network = graphs.adopted(onnx.load(folder / ONNX_MODEL), "encoder_input", "encoder_output")
    return graphs.joined([resizing, normalising, network, pooling], ["embedding"])
