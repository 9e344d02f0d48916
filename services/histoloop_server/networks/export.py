"""A torch module as an ONNX file that takes any number of pictures."""

import logging
from pathlib import Path

import torch

from histoloop_server.graphs import LARGEST_SINGLE_FILE


def export(network: torch.nn.Module, example: torch.Tensor, target: Path) -> None:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    program = torch.onnx.export(network, (example,), dynamic_shapes=({0: "batch"},), verbose=False)
    assert program is not None
    # Stack traces would put this machine's paths into the file, and so into an encoder's hash.
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()
    program.save(target, external_data=4 * sum(p.numel() for p in network.parameters()) > LARGEST_SINGLE_FILE)
