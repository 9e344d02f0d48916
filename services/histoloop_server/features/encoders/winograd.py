"""Rewrites a model's wide 3×3 convolutions to need fewer multiplications (Lavin and Gray, 2016).

ONNX Runtime convolves directly, at nearly a CPU's peak rate, so only less arithmetic can be faster.
Winograd's F(4×4, 3×3) makes 16 outputs with 36 multiplications in place of 144. Its three steps are all
matrix products when the layout is (height, width, batch, channels). The precision stays float32.
"""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from histoloop_server.arrays import Floats

# Beyond these limits the transforms cost more than they save.
_LEAST_CHANNELS = 128
_LARGEST_SIDE = 32

# Toom-Cook matrices for the points 0, ±1, ±2 and infinity.
_POINTS = np.array([0, 1, -1, 2, -2.0])
_KERNEL = np.vstack([np.vander(_POINTS, 3, increasing=True), np.eye(3)[-1]])
_OUTPUT = np.vstack([np.vander(_POINTS, 4, increasing=True), np.eye(4)[-1]]).T
_INPUT = np.linalg.inv(np.vstack([np.vander(_POINTS, 6, increasing=True), np.eye(6)[-1]])).T


def rewrite(model: onnx.ModelProto) -> bool:
    """Changes the model in place, and says whether anything in it qualified."""
    graph = model.graph
    constants = {constant.name: constant for constant in graph.initializer}
    shapes = {
        value.name: [axis.dim_value for axis in value.type.tensor_type.shape.dim]
        for value in onnx.shape_inference.infer_shapes(model).graph.value_info
    }
    nodes: list[onnx.NodeProto] = []
    replaced = set()
    for node in graph.node:
        if _qualifies(node, constants, shapes.get(node.input[0] if node.input else "", [])):
            nodes += _convolution(node, numpy_helper.to_array(constants[node.input[1]]), shapes[node.input[0]], graph)
            replaced.add(node.input[1])
        else:
            nodes.append(node)
    if not replaced:
        return False
    graph.ClearField("node")
    graph.node.extend(nodes)
    for name in replaced - {name for node in nodes for name in node.input}:
        graph.initializer.remove(constants[name])
    return True


def _qualifies(node: onnx.NodeProto, constants: dict[str, onnx.TensorProto], shape: list[int]) -> bool:
    if node.op_type != "Conv" or node.input[1] not in constants or len(shape) != 4:
        return False
    settings = {item.name: helper.get_attribute_value(item) for item in node.attribute}
    kernel = constants[node.input[1]]
    return (
        kernel.data_type == onnx.TensorProto.FLOAT
        and list(kernel.dims[2:]) == [3, 3]
        and min(kernel.dims[:2]) >= _LEAST_CHANNELS
        and 4 <= shape[2] == shape[3] <= _LARGEST_SIDE
        and settings.get("pads") == [1, 1, 1, 1]
        and settings.get("strides", [1, 1]) == settings.get("dilations", [1, 1]) == [1, 1]
        and settings.get("group", 1) == 1
    )


def _transforms(side: int) -> tuple[Floats, Floats]:
    """Along one axis: pad, cut into overlapping tiles and transform, (6·tiles, side); and back, (side, 6·tiles)."""
    tiles = -(-side // 4)
    forward, back = np.zeros((6, tiles, 4 * tiles + 2)), np.zeros((4 * tiles, 6, tiles))
    for tile in range(tiles):
        forward[:, tile, 4 * tile : 4 * tile + 6] = _INPUT
        back[4 * tile : 4 * tile + 4, :, tile] = _OUTPUT
    return forward.reshape(6 * tiles, -1)[:, 1 : side + 1], back.reshape(-1, 6 * tiles)[:side]


def _convolution(
    node: onnx.NodeProto, kernel: Floats, shape: list[int], graph: onnx.GraphProto
) -> list[onnx.NodeProto]:
    outputs, channels = kernel.shape[:2]
    side, tiles = shape[2], -(-shape[2] // 4)
    nodes: list[onnx.NodeProto] = []

    def constant(value: Floats | list[int]) -> str:
        array = np.array(value, np.int64 if isinstance(value, list) else np.float32, order="C")
        graph.initializer.append(numpy_helper.from_array(array, f"winograd/{len(graph.initializer)}"))
        return graph.initializer[-1].name

    def step(operator: str, *inputs: str, perm: list[int] | None = None) -> str:
        nodes.append(helper.make_node(operator, inputs, [f"{node.output[0]}/{len(nodes)}"], perm=perm))
        return nodes[-1].output[0]

    def reshaped(value: str, *sizes: int) -> str:
        return step("Reshape", value, constant(list(sizes)))

    forward, back = map(constant, _transforms(side))
    weights = constant(
        (np.kron(_KERNEL, _KERNEL) @ kernel.T.swapaxes(0, 1).reshape(9, -1)).reshape(36, channels, outputs)
    )

    x = step("Transpose", node.input[0], perm=[2, 3, 0, 1])
    x = step("MatMul", forward, reshaped(x, side, -1))
    x = step("MatMul", forward, reshaped(x, 6 * tiles, side, -1))
    x = step("Transpose", reshaped(x, 6, tiles, 6, -1), perm=[0, 2, 1, 3])
    x = step("MatMul", reshaped(x, 36, -1, channels), weights)
    x = step("Transpose", reshaped(x, 6, 6, tiles, -1), perm=[0, 2, 1, 3])
    x = step("MatMul", back, reshaped(x, 6 * tiles, 6 * tiles, -1))
    x = step("MatMul", back, reshaped(x, 6 * tiles, -1))
    x = reshaped(x, side, side, -1, outputs)
    if len(node.input) > 2 and node.input[2]:
        x = step("Add", x, node.input[2])
    step("Transpose", x, perm=[2, 3, 0, 1])
    nodes[-1].output[0] = node.output[0]
    return nodes
