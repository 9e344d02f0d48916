"""Trains an extractor and its head together."""

import copy

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from histoloop.errors import InvalidInput
from histoloop_server.arrays import Floats, Pixels
from histoloop_server.class_weights import class_weights
from histoloop_server.inference.heads.posterior import Network, Posterior
from histoloop_server.networks.classifier import Classifier
from histoloop_server.networks.device import seeded, torch_device
from histoloop_server.networks.training import (
    Arrays,
    Examples,
    PatchTrainer,
    as_pictures,
    below,
    descend,
    in_blocks,
    load,
)
from histoloop_server.recipes import ClassifierRecipe, Course

_DRAWS = 20


class ClassifierTrainer(PatchTrainer):
    """Minimises mean_i(w_yi·CE_i) + kl_weight·KL/|L|, with one draw of the head for each batch."""

    def __init__(self, recipe: ClassifierRecipe, course: Course, examples: Examples, device: torch.device) -> None:
        super().__init__(course, examples, device)
        self._recipe, self.batch_size = recipe, recipe.batch_size
        self.threads = 1 if recipe.network == "small" else self.threads
        self._classifier = Classifier(recipe, course.classes, device)
        self.network = nn.ModuleDict({"classifier": self._classifier})
        self.optimisers = [torch.optim.Adam(self.network.parameters(), fused=True)]
        counts = np.bincount(examples.targets, minlength=len(course.classes))
        self._weights = torch.tensor(class_weights(counts), dtype=torch.float32, device=device)

    def begin(self) -> None:
        self._classifier.extractor.load_published()

    def step(self, number: int, pictures: torch.Tensor, targets: torch.Tensor) -> None:
        (optimiser,) = self.optimisers
        optimiser.param_groups[0]["lr"] = self._recipe.learning_rate / (1 if 2 * number < self.course.steps else 10)
        if self.course.is_partial:
            # A few labels, perhaps all of one class, must not stand for the statistics of all tissue.
            for layer in self.network.modules():
                if isinstance(layer, nn.BatchNorm2d):
                    layer.eval()
        logits, divergence = self._classifier.logits(self._classifier.extractor(pictures))
        misfit = (self._weights[targets] * functional.cross_entropy(logits, targets, reduction="none")).mean()
        descend(optimiser, misfit + self._recipe.kl_weight * divergence / self.course.label_count)


class TrainedClassifier:
    """From its own training's weights, or from those of a CVAE-GAN that it was part of."""

    def __init__(self, recipe: ClassifierRecipe, course: Course, weights: Arrays) -> None:
        self._course, self._side_px, self._device = course, recipe.input_px, torch_device()
        with seeded(0, self._device):
            self._classifier = Classifier(recipe, course.classes, self._device).eval()
        load(self._classifier, below(weights, "classifier."))

    def features(self, patches: Pixels) -> Floats:
        """(n, scales, side, side, 3) -> (n, 128)"""

        def block(rows: slice) -> torch.Tensor:
            return self._classifier.extractor.forward(as_pictures(patches[rows], self._device))

        return in_blocks(block, len(patches), self._side_px)

    def extractor_on_cpu(self) -> nn.Module:
        return copy.deepcopy(self._classifier.extractor).cpu()

    def posterior(self) -> Posterior:
        with seeded(self._course.seed, self._device):
            layers = [layer.cpu().numpy() for layer in self._classifier.sample(_DRAWS)]
        return Posterior(Network(layers), np.array(self._course.classes), self._course.label_count)


def check(recipe: ClassifierRecipe) -> None:
    """Downloads what the network starts from, and shows it one batch."""
    with seeded(0, device := torch_device()), torch.no_grad():
        classifier = Classifier(recipe, [0, 1], device)
        classifier.extractor.load_published()
        try:
            classifier.extractor(torch.zeros(2, recipe.scales, 3, recipe.input_px, recipe.input_px, device=device))
        except (AssertionError, RuntimeError, ValueError) as error:
            raise InvalidInput(
                f"The network {recipe.network} cannot read pictures of {recipe.input_px} pixels ({str(error)[:200]}). "
                "Set the learner's option input_px to a size that it takes."
            ) from error
