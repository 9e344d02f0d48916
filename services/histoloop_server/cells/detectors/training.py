"""Training either detector on random crops of fields."""

from collections.abc import Callable, Sequence

import numpy as np
import torch

from histoloop.errors import InvalidInput
from histoloop_server.cells.detectors.catalogue import DETECTORS
from histoloop_server.cells.detectors.crops import Crop, Crops
from histoloop_server.cells.detectors.detector import Detector
from histoloop_server.cells.detectors.muon import Muon
from histoloop_server.detector_recipe import DetectorCourse, DetectorRecipe
from histoloop_server.networks.training import Arrays, Trainer, weights_of
from histoloop_server.nuclei import Field

_WARMING_SHARE = 0.05
_COOLING_SHARE = 0.7
_CONTINUED_RATE_SHARE = 0.5
_LEAST_MATRIX_SIDE = 32


def make_trainer(
    recipe: DetectorRecipe, course: DetectorCourse, fields: Sequence[Field], device: torch.device
) -> Trainer:
    if not fields:
        raise InvalidInput("There is no field to train on. Mark one as complete first.")
    return DetectorTrainer(recipe.resolved(), course, fields, device)


class DetectorTrainer(Trainer):
    network: Detector

    def __init__(
        self, recipe: DetectorRecipe, course: DetectorCourse, fields: Sequence[Field], device: torch.device
    ) -> None:
        super().__init__(course.steps, course.seed, device)
        self.recipe, self.course = recipe, course
        self.crops = Crops(fields, recipe, course.class_count)
        self.class_weights = torch.tensor(self.crops.class_weights(), device=device)
        self.network = DETECTORS[recipe.network](recipe, course.class_count).placed(device)
        matrices, others = _by_optimiser(self.network)
        self.optimisers = [Muon(matrices, self.network.training_precision), torch.optim.AdamW(others, weight_decay=0)]

    def begin(self) -> None:
        self.network.load_published()

    def restore(self, checkpoint: Arrays) -> None:
        """A class that was added since keeps its fresh weights."""
        grown = dict(checkpoint)
        for name, fresh in weights_of(self.network).items():
            if fresh.ndim and len(grown[name]) < len(fresh):
                grown[name] = np.concatenate([grown[name], fresh[len(grown[name]) :]])
        super().restore(grown)

    def prepare(self, number: int, rng: np.random.Generator) -> Callable[[], None]:
        crops = [self.crops.draw(rng) for _ in range(self.recipe.batch_size)]
        progress = (number + 0.5) / self.steps
        rate = self.recipe.learning_rate * min(progress / _WARMING_SHARE, 1, (1 - progress) / _COOLING_SHARE)
        for optimiser in self.optimisers:
            optimiser.param_groups[0]["lr"] = rate * (_CONTINUED_RATE_SHARE if self.course.is_continued else 1)
        is_published = (self.recipe.pretrained or self.recipe.coco) and not self.course.is_continued
        self.network.body.requires_grad_(not is_published or progress >= self.network.heads_first_share)
        if self.crops.has_outlines:
            self.network.knows_outlines.fill_(1)
        return lambda: self._learn(crops, rng)

    def _learn(self, crops: Sequence[Crop], rng: np.random.Generator) -> None:
        self.network.zero_grad()
        torch.autograd.backward(self.network.loss(crops, self.class_weights, rng))
        for optimiser in self.optimisers:
            optimiser.step()


def _by_optimiser(network: Detector) -> tuple[list[torch.Tensor], list[torch.Tensor]]:
    """Muon is for the hidden layers' matrices, and AdamW for the rest."""
    matrices: list[torch.Tensor] = []
    others: list[torch.Tensor] = []
    for weights in network.parameters():
        (matrices if min(len(weights), weights[0].numel()) >= _LEAST_MATRIX_SIDE else others).append(weights)
    return matrices, others
