"""Pieces of a model as ONNX graphs. Each service writes its own, and they meet at values of the same name."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
import onnx.compose
import onnx.parser
import onnx.version_converter
from numpy.typing import NDArray

# One protobuf holds 2 GB at most.
LARGEST_SINGLE_FILE = 1_500_000_000
# The first whose Resize can antialias. The operators that the pieces use mean the same in later ones.
_OPSET = 18
_RESIZE_MODES = {
    "nearest": 'mode = "nearest", nearest_mode = "round_prefer_ceil"',
    "bilinear": 'mode = "linear", antialias = 1',
}
_CUBIC = 'mode = "cubic", cubic_coeff_a = -0.5, antialias = 1'


def piece(text: str, constants: Mapping[str, NDArray[Any] | float | Sequence[int]]) -> onnx.ModelProto:
    """From a graph in ONNX's own syntax. Numbers become float32, and whole ones int64."""
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": {_OPSET}]> {text}')
    for name, value in constants.items():
        array = np.asarray(value)
        typed = array.astype(np.float32 if array.dtype.kind == "f" else np.int64)
        model.graph.initializer.append(onnx.numpy_helper.from_array(typed, name))
    return _private(model, model.graph.name)


def resizing(given: str, result: str, side_px: int, resampling: str) -> onnx.ModelProto:
    """uint8 (n, height, width, 3) to float (n, 3, side, side). As in Pillow: across, then down, rounding twice."""
    mode = f"{_RESIZE_MODES.get(resampling, _CUBIC)}, exclude_outside = {int(resampling != 'nearest')}"
    return piece(
        f"""resizing_{given} (uint8[n, {given}_height, {given}_width, 3] {given})
            => (float[n, 3, {side_px}, {side_px}] {result}) {{
            values = Cast <to = 1> ({given})
            planes = Transpose <perm = [0, 3, 1, 2]> (values)
            but_width = Shape <end = 3> (planes)
            narrow_shape = Concat <axis = 0> (but_width, side)
            narrow = Resize <{mode}> (planes, , , narrow_shape)
            narrow_raised = Add (narrow, half)
            narrow_whole = Floor (narrow_raised)
            narrow_bytes = Clip (narrow_whole, black, white)
            but_sides = Shape <end = 2> (planes)
            square_shape = Concat <axis = 0> (but_sides, side, side)
            square = Resize <{mode}> (narrow_bytes, , , square_shape)
            raised = Add (square, half)
            whole = Floor (raised)
            {result} = Clip (whole, black, white)
        }}""",
        {"side": [side_px], "half": 0.5, "black": 0.0, "white": 255.0},
    )


def adopted(model: onnx.ModelProto, given: str, result: str) -> onnx.ModelProto:
    """Someone else's graph of one input, with that and its first output named as we need them."""
    if _opset(model) < _OPSET:
        model = onnx.version_converter.convert_version(model, _OPSET)
    graph = (model := onnx.compose.add_prefix(model, f"{result}/")).graph
    weights = {constant.name for constant in graph.initializer}
    (own_input,), own_output = [value for value in graph.input if value.name not in weights], graph.output[0]
    graph.node.insert(0, onnx.helper.make_node("Identity", [given], [own_input.name]))
    graph.node.append(onnx.helper.make_node("Identity", [own_output.name], [result]))
    for values in (graph.input, graph.output, graph.value_info):
        del values[:]
    return model


def joined(pieces: Sequence[onnx.ModelProto], outputs: Sequence[str]) -> onnx.ModelProto:
    """In order. Its inputs are those that no piece gives."""
    graphs = [each.graph for each in pieces]
    made = {name for graph in graphs for node in graph.node for name in node.output}
    results = {value.name: value for graph in graphs for value in graph.output}
    whole = onnx.helper.make_graph(
        [node for graph in graphs for node in graph.node],
        "histoloop",
        list({value.name: value for graph in graphs for value in graph.input if value.name not in made}.values()),
        [results[name] for name in outputs],
        [constant for graph in graphs for constant in graph.initializer],
    )
    versions = sorted((entry.version, entry.domain) for each in pieces for entry in each.opset_import)
    return onnx.helper.make_model(
        whole,
        ir_version=max(each.ir_version for each in pieces),
        opset_imports=[onnx.helper.make_opsetid(*each) for each in {domain: v for v, domain in versions}.items()],
        functions=[function for each in pieces for function in each.functions],
    )


def _opset(model: onnx.ModelProto) -> int:
    return int(next(entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx")))


def _private(model: onnx.ModelProto, prefix: str) -> onnx.ModelProto:
    """Every name within it, so that pieces cannot clash."""
    graph = model.graph
    public = {"", *(value.name for value in (*graph.input, *graph.output))}
    for names in (names for node in graph.node for names in (node.input, node.output)):
        names[:] = [name if name in public else f"{prefix}/{name}" for name in names]
    for constant in graph.initializer:
        constant.name = f"{prefix}/{constant.name}"
    return model
