"""What training and detection ask of a network."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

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

    def half_precision(self) -> torch.autocast:
        """For training, on hardware that has bfloat16. Emulated, it is slower than full precision."""
        if self.device.type == "cuda":
            is_native = torch.cuda.is_bf16_supported(including_emulation=False)
        else:
            is_native = getattr(torch.cpu, "_is_avx512_bf16_supported", bool)()
        return torch.autocast(self.device.type, torch.bfloat16, enabled=is_native)
