"""From a model's folder to a torch module that gives one vector for each picture."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import nn

from histoloop.errors import InvalidInput
from histoloop_server.features.encoders.bundle import Preprocessing
from histoloop_server.features.encoders.processor import read_processor


def load_network(folder: Path, layers: Sequence[str], model_args: Mapping[str, Any]) -> tuple[nn.Module, Preprocessing]:
    config = json.loads((folder / "config.json").read_bytes())
    if "architecture" in config:
        network, preprocessing = _timm(folder, layers, model_args)
    elif layers:
        raise InvalidInput("Only a timm model's layers can be pooled. Leave `layers` out.")
    else:
        network, preprocessing = _transformers(folder, model_args)
    return network.eval().requires_grad_(False), preprocessing


def _timm(folder: Path, layers: Sequence[str], model_args: Mapping[str, Any]) -> tuple[nn.Module, Preprocessing]:
    import timm

    model = timm.create_model(f"local-dir:{folder}", pretrained=True, **{"num_classes": 0, **model_args}).eval()
    data = timm.data.resolve_model_data_config(model)
    resampling = data["interpolation"] if data["interpolation"] in ("bilinear", "bicubic") else "bicubic"
    preprocessing = Preprocessing(data["input_size"][-1], tuple(data["mean"]), tuple(data["std"]), resampling)
    if layers:
        model = timm.models.GraphExtractNet(model, list(layers), squeeze_out=False)
    return _Pooled(model), preprocessing


def _transformers(folder: Path, model_args: Mapping[str, Any]) -> tuple[nn.Module, Preprocessing]:
    import transformers

    model = transformers.AutoModel.from_pretrained(folder, trust_remote_code=False, dtype=torch.float32, **model_args)
    model = getattr(model, "vision_model", model)
    preprocessing = read_processor(folder, getattr(model.config, "image_size", 224))
    if preprocessing is None:
        raise InvalidInput(
            "It has no preprocessor_config.json, so it is not an image model, or not a whole copy of one."
        )
    return _Hidden(model), preprocessing


def _pool(output: torch.Tensor) -> torch.Tensor:
    """Averages a feature map, (n, channels, h, w), or tokens, (n, tokens, channels)."""
    return output if output.ndim == 2 else output.mean(dim=1 if output.ndim == 3 else (2, 3))


class _Pooled(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, pictures: torch.Tensor) -> torch.Tensor:
        outputs = self.model(pictures)
        return torch.cat([_pool(output) for output in outputs], dim=1) if isinstance(outputs, list) else _pool(outputs)


class _Hidden(_Pooled):
    """The class token if there is one. The model's own pooler may be missing from its weights, and so random."""

    def forward(self, pictures: torch.Tensor) -> torch.Tensor:
        hidden: torch.Tensor = self.model(pixel_values=pictures).last_hidden_state
        embeddings = getattr(self.model, "embeddings", None)
        has_class_token = hasattr(embeddings, "cls_token") or hasattr(embeddings, "class_embedding")
        return hidden[:, 0] if has_class_token else _pool(hidden)
