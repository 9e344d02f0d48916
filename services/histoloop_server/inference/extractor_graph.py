"""An end-to-end classifier's extractor as an ONNX graph, from "pixels" to what its head reads."""

import tempfile
from pathlib import Path

import onnx
import torch
from torch import nn

from histoloop.errors import InvalidInput
from histoloop_server import graphs
from histoloop_server.networks.export import export
from histoloop_server.recipes import ClassifierRecipe

# The second scale shows twice the field.
_INPUTS = ("pixels", "context")


def extractor_graph(extractor: nn.Module, recipe: ClassifierRecipe) -> list[onnx.ModelProto]:
    names, side = _INPUTS[: recipe.scales], recipe.input_px
    with tempfile.TemporaryDirectory() as folder:
        try:
            export(extractor, torch.zeros(2, len(names), 3, side, side), path := Path(folder, "extractor.onnx"))
        except torch.onnx.OnnxExporterError as error:
            raise InvalidInput(
                f"The network {recipe.network} cannot be written as an ONNX file. Move the model as an archive."
            ) from error
        network = graphs.adopted(onnx.load(path), "pictures", "smooth")
    stacking = graphs.piece(
        f"""stacking ({", ".join(f"float[] resized_{name}" for name in names)}) => (float[] pictures) {{
            {" ".join(f"own_{name} = Unsqueeze (resized_{name}, second)" for name in names)}
            stacked = Concat <axis = 1> ({", ".join(f"own_{name}" for name in names)})
            pictures = Div (stacked, white)
        }}""",
        {"second": [1], "white": 255.0},
    )
    return [*(graphs.resizing(name, f"resized_{name}", side, "bilinear") for name in names), stacking, network]
