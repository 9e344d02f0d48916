"""`Posterior.score` as an ONNX graph from a space's outputs. Values are (draws, outputs, rows), as they are there."""

import numpy as np
import onnx

from histoloop_server import graphs
from histoloop_server.arrays import Floats
from histoloop_server.inference.heads.posterior import HANDOVER, MOST_HANDED_OVER, Forest, Network, Posterior

OUTPUTS = ("probabilities", "epistemic", "aleatoric")


def head_graph(posterior: Posterior, class_count: int) -> onnx.ModelProto:
    model, (seen_share, unseen_share) = posterior.model, posterior.shares(class_count)
    placing = np.eye(class_count)[:, posterior.seen]
    scoring = graphs.piece(
        f"""scoring (float[?, ?, n] draws)
            => (float[n, {class_count}] probabilities, float[n] epistemic, float[n] aleatoric) {{
            placed = MatMul (placing, draws)
            p = Add (placed, unseen)
            mean = ReduceMean <keepdims = 0> (p, first)
            probabilities = Transpose (mean)
            offsets = Sub (p, mean)
            squares = ReduceSumSquare <keepdims = 0> (offsets, second)
            epistemic = ReduceMean <keepdims = 0> (squares, first)
            rest = Sub (one, p)
            products = Mul (p, rest)
            summed = ReduceSum <keepdims = 0> (products, second)
            aleatoric = ReduceMean <keepdims = 0> (summed, first)
        }}""",
        {
            "placing": placing * seen_share,
            "unseen": (1 - placing.sum(axis=1, keepdims=True)) * unseen_share,
            "one": 1.0,
            "first": [0],
            "second": [1],
        },
    )
    drawing = _forest(model, len(posterior.seen)) if isinstance(model, Forest) else _network(model)
    return graphs.joined([drawing, scoring], OUTPUTS)


def _network(network: Network) -> onnx.ModelProto:
    inputs, lines = "float[n, ?] smooth", ["in0 = Transpose (smooth)"]
    constants: dict[str, Floats] = {}
    for depth, layer in enumerate(network.layers):
        constants |= {f"weights{depth}": layer[:, :, :-1], f"bias{depth}": layer[:, :, -1:]}
        lines += [f"in{depth} = Relu (out{depth - 1})"] if depth else []
        lines += [f"sum{depth} = MatMul (weights{depth}, in{depth})", f"out{depth} = Add (sum{depth}, bias{depth})"]
    logits = f"out{len(network.layers) - 1}"
    if network.far is not None:
        inputs += ", float[n, ?] unit, float[n] novelty"
        slope = MOST_HANDED_OVER / (HANDOVER[1] - HANDOVER[0])
        numbers = {"start": HANDOVER[0], "slope": slope, "none": 0.0, "most": MOST_HANDED_OVER, "first": [0]}
        constants |= {"far_weights": network.far[:, :, :-1], "far_bias": network.far[:, :, -1:]}
        constants |= {name: np.array(value) for name, value in numbers.items()}
        lines.append(f"""
            columns = Transpose (unit)
            far_sums = MatMul (far_weights, columns)
            components = Add (far_sums, far_bias)
            far = ReduceMax (components, first)
            near = ReduceMean ({logits}, first)
            excess = Sub (novelty, start)
            ramp = Mul (excess, slope)
            share = Clip (ramp, none, most)
            gap = Sub (far, near)
            shift = Mul (share, gap)
            blended = Add ({logits}, shift)""")
        logits = "blended"
    lines.append(f"draws = Softmax <axis = 1> ({logits})")
    return graphs.piece(f"drawing ({inputs}) => (float[?, ?, n] draws) {{ {' '.join(lines)} }}", constants)


def _forest(forest: Forest, outputs: int) -> onnx.ModelProto:
    """All trees go down one level at a time, as often as the deepest needs."""
    depth, level = 0, forest.roots
    while not np.array_equal(below := np.unique(forest.children[level]), level):
        depth, level = depth + 1, below
    steps = "".join(
        f"""feature{i} = Gather (features, nodes{i})
            value{i} = GatherElements (columns, feature{i})
            threshold{i} = Gather (thresholds, nodes{i})
            is_more{i} = Greater (value{i}, threshold{i})
            left{i} = Gather (lefts, nodes{i})
            right{i} = Gather (rights, nodes{i})
            nodes{i + 1} = Where (is_more{i}, right{i}, left{i})
        """
        for i in range(depth)
    )
    walk = {"features": forest.features, "thresholds": forest.thresholds}
    walk |= {"lefts": forest.children[:, 0], "rights": forest.children[:, 1]}
    return graphs.piece(
        f"""drawing (float[n, ?] smooth) => (float[?, ?, n] draws) {{
            columns = Transpose (smooth)
            rows = Shape <end = 1> (smooth)
            nodes0 = Expand (roots, rows)
            {steps}
            ballots = Gather (votes, nodes{depth})
            draws = Transpose <perm = [0, 2, 1]> (ballots)
        }}""",
        {"roots": forest.roots[:, None], "votes": np.eye(outputs)[forest.votes], **(walk if depth else {})},
    )
