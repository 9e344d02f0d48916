"""What training and detection ask of a network."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Self

import numpy as np
import torch
from torch import nn

from histoloop_server.arrays import Pixels
from histoloop_server.cells.detectors.backbone import Backbone
from histoloop_server.cells.detectors.crops import Crop
from histoloop_server.cells.detectors.stars import Stars
from histoloop_server.detector_recipe import DetectorRecipe

# Fainter candidates add next to nothing to a picture's expected corrections.
LEAST_CANDIDATE = 0.05


class Detector(nn.Module, ABC):
    """A parameter whose shape depends on the classes has them along its first axis.

    Attributes:
        heads_first_share: Of a first training's steps, those that leave a pretrained backbone as it is.
        knows_outlines: Whether any training so far had one.
    """

    heads_first_share = 0.0

    def __init__(self, recipe: DetectorRecipe) -> None:
        super().__init__()
        self.recipe = recipe
        self.knows_outlines = nn.Buffer(torch.zeros(1))

    @property
    @abstractmethod
    def body(self) -> Backbone: ...

    @abstractmethod
    def loss(self, crops: Sequence[Crop], class_weights: torch.Tensor, rng: np.random.Generator) -> torch.Tensor: ...

    @abstractmethod
    def candidates(self, picture: Pixels, severities: Sequence[int]) -> Stars:
        """Each nucleus once, down to a presence of `LEAST_CANDIDATE`."""

    @property
    def device(self) -> torch.device:
        return self.knows_outlines.device

    def load_published(self) -> None:
        if self.recipe.pretrained:
            self.body.load_published()

    def placed(self, device: torch.device) -> Self:
        self.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        return self

    @property
    def training_precision(self) -> torch.dtype:
        """Emulated, bfloat16 would be the slower."""
        if self.device.type == "cuda":
            is_native = torch.cuda.is_bf16_supported(including_emulation=False)
        else:
            is_native = getattr(torch.cpu, "_is_avx512_bf16_supported", bool)()
        return torch.bfloat16 if is_native else torch.float32

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.training_precision == torch.bfloat16)
