"""Training either detector on random crops of fields."""

from collections.abc import Callable, Sequence

import numpy as np
import torch

from histoloop.errors import InvalidInput
from histoloop_server.cells.detectors.catalogue import DETECTORS
from histoloop_server.cells.detectors.crops import Crops
from histoloop_server.cells.detectors.detector import Detector
from histoloop_server.detector_recipe import DetectorCourse, DetectorRecipe
from histoloop_server.networks.training import Arrays, Trainer, descend, weights_of
from histoloop_server.nuclei import Field

_WARMING_SHARE = 0.05
_COOLING_SHARE = 0.7
_CONTINUED_RATE_SHARE = 0.5
_WEIGHT_DECAY = 0.01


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
        self.network = DETECTORS[recipe.network](recipe, course.class_count)
        self.network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.optimisers = [torch.optim.AdamW(self.network.parameters(), weight_decay=_WEIGHT_DECAY)]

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
        for group in self.optimisers[0].param_groups:
            group["lr"] = rate * (_CONTINUED_RATE_SHARE if self.course.is_continued else 1)
        if self.crops.has_outlines:
            self.network.knows_outlines.fill_(1)
        return lambda: descend(self.optimisers[0], self.network.loss(crops, self.class_weights, rng))
