"""What trained networks make of patches, which are uint8 (n, side, side, 3)."""

import numpy as np
import torch

from histoloop_server.arrays import Floats, Integers, Pixels
from histoloop_server.generative.autoencoder import Autoencoder
from histoloop_server.generative.gan import CvaeGan
from histoloop_server.networks.device import seeded, torch_device
from histoloop_server.networks.training import Arrays, as_patches, as_pictures, in_blocks, load
from histoloop_server.recipes import AutoencoderRecipe, Course, GanRecipe


class TrainedGan:
    def __init__(self, recipe: GanRecipe, course: Course, weights: Arrays) -> None:
        self._side_px, self._classes, self._device = recipe.input_px, np.array(course.classes), torch_device()
        with seeded(0, self._device):
            self._gan = CvaeGan(recipe, course.classes, self._device).eval()
        load(self._gan, weights)

    def known(self, patches: Pixels, classes: Integers) -> Integers:
        """The classes, with the classifier's choice in place of any that it has not learnt."""

        def guess(rows: slice) -> torch.Tensor:
            features = self._gan.class_features(as_pictures(patches[unknown[rows]], self._device))
            return self._gan.classifier.logits(features)[0].argmax(dim=1)

        classes, unknown = classes.copy(), np.flatnonzero(~np.isin(classes, self._classes))
        if len(unknown):
            classes[unknown] = self._classes[in_blocks(guess, len(unknown), self._side_px)]
        return classes

    def reconstruct(self, patches: Pixels, classes: Integers) -> Pixels:
        def block(rows: slice) -> torch.Tensor:
            pictures = as_pictures(patches[rows], self._device)
            return as_patches(self._gan.reconstruct(pictures, self._targets(classes[rows])))

        return in_blocks(block, len(patches), self._side_px)

    def sample(self, classes: Integers, seeds: Integers) -> Pixels:
        def block(rows: slice) -> torch.Tensor:
            targets, latents = self._targets(classes[rows]), []
            for target, seed in zip(targets, seeds[rows].tolist(), strict=True):
                with seeded(seed, self._device):
                    latents.append(self._gan.draw(target[None], self._side_px))
            return as_patches(self._gan.generate(torch.cat(latents), targets, self._side_px))

        return in_blocks(block, len(classes), self._side_px)

    def _targets(self, classes: Integers) -> torch.Tensor:
        return torch.tensor(np.searchsorted(self._classes, classes), device=self._device)


class TrainedAutoencoder:
    def __init__(self, recipe: AutoencoderRecipe, course: Course, weights: Arrays) -> None:
        self._side_px, self._device = recipe.input_px, torch_device()
        with seeded(0, self._device):
            self._network = Autoencoder(recipe).to(self._device).eval()
        load(self._network, weights)

    def reconstruct(self, patches: Pixels) -> Pixels:
        def block(rows: slice) -> torch.Tensor:
            return as_patches(self._network(as_pictures(patches[rows], self._device)))

        return in_blocks(block, len(patches), self._side_px)

    def latents(self, patches: Pixels) -> Floats:
        def block(rows: slice) -> torch.Tensor:
            return self._network.latents(as_pictures(patches[rows], self._device))

        return in_blocks(block, len(patches), self._side_px)
