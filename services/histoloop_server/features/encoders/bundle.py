"""An encoder as it is asked for, and as it is pinned: a folder of model files and a manifest."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from histoloop_server.arrays import Pixels

MANIFEST = "manifest.json"
ONNX_MODEL = "model.onnx"
IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


@dataclass(frozen=True)
class Choice:
    """Empty fields take the model's own values."""

    name: str
    precision: str = ""
    input_px: int = 0
    mean: tuple[float, ...] = ()
    std: tuple[float, ...] = ()
    layers: tuple[str, ...] = ()
    model_args: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Preprocessing:
    """The whole patch is resized and nothing is cropped, as the whole patch is what gets labelled."""

    input_px: int
    mean: tuple[float, ...]
    std: tuple[float, ...]
    resampling: str = "bilinear"
    channels_last: bool = False
    dtype: str = "float32"

    def resized(self, patch: Pixels) -> Pixels:
        size = self.input_px, self.input_px
        if patch.shape[:2] == size:
            return patch
        return np.asarray(Image.fromarray(patch).resize(size, Image.Resampling[self.resampling.upper()]))

    def __call__(self, pixels: Pixels) -> NDArray[Any]:
        """(patches, input_px, input_px, 3) to what the model reads."""
        batch: NDArray[Any] = np.ascontiguousarray(pixels.transpose(0, 3, 1, 2))
        if self.dtype != "uint8":
            mean, std = (np.array(values, np.float32)[:, None, None] for values in (self.mean, self.std))
            batch = batch * (1 / (255 * std))
            batch -= mean / std
        return np.ascontiguousarray(batch.transpose(0, 2, 3, 1) if self.channels_last else batch, self.dtype)


@dataclass(frozen=True)
class Manifest:
    """Attributes:
    files: Each model file's SHA-256, by name.
    layers: With `model_args`, how the torch runtime rebuilds the network.
    reference: The embeddings of two fixed pictures, which every machine must reproduce.
    """

    name: str
    runtime: str
    precision: str
    preprocessing: Preprocessing
    files: Mapping[str, str]
    licence: str = ""
    warnings: tuple[str, ...] = ()
    layers: tuple[str, ...] = ()
    model_args: Mapping[str, Any] = field(default_factory=dict)
    reference: list[list[float]] = field(default_factory=list)

    @property
    def id(self) -> str:
        identity = [self.files, asdict(self.preprocessing), self.precision, self.layers, self.model_args]
        return hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:32]

    def to_json(self) -> bytes:
        return json.dumps(asdict(self)).encode()

    @classmethod
    def from_json(cls, content: bytes) -> "Manifest":
        values = json.loads(content)
        return cls(**values | {"preprocessing": Preprocessing(**values["preprocessing"])})


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
