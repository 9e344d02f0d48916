"""Trains the CVAE-GAN: M on L_C, D on L_D, E on 3·L_KL + L_G, and G on L_G + 0.001·(L_GD + L_GC)."""

import numpy as np
import torch

from histoloop_server.arrays import Pixels
from histoloop_server.generative import losses
from histoloop_server.generative.gan import CvaeGan
from histoloop_server.networks.training import Examples, PatchTrainer, descend
from histoloop_server.recipes import Course, GanRecipe

_KL_WEIGHT = 3
_MATCHING_WEIGHT = 0.001
# L_G counts a pixel in units of this many grey levels. In units of the whole range, L_KL would leave only blur.
_PIXEL_UNIT = 10 / 255
# The features are means over a picture, so they are scaled as sums of squares over its pixels would be.
_FEATURE_WEIGHT = 0.3


class GanTrainer(PatchTrainer):
    network: CvaeGan

    def __init__(self, recipe: GanRecipe, course: Course, examples: Examples, device: torch.device) -> None:
        super().__init__(course, examples, device)
        self._recipe, self.batch_size = recipe, recipe.batch_size
        self._crop_px = min(recipe.crop_px, recipe.input_px)
        self.network = gan = CvaeGan(recipe, course.classes, device)
        # Neither E's nor G's other loss depends on the other's weights, so one sum trains both.
        self._judges = [*gan.classifier.parameters(), *gan.discriminator.parameters()]
        self._makers = [*gan.encoder.parameters(), *gan.generator.parameters()]
        self.optimisers = [
            torch.optim.Adam(parameters, betas=(0.8, 0.99), fused=True) for parameters in (self._judges, self._makers)
        ]

    def part(self, patch: Pixels, rng: np.random.Generator) -> Pixels:
        top, left = rng.integers(patch.shape[1] - self._crop_px + 1, size=2)
        return patch[:, top : top + self._crop_px, left : left + self._crop_px]

    def step(self, number: int, pictures: torch.Tensor, targets: torch.Tensor) -> None:
        gan, real, (judging, making) = self.network, pictures[:, 0], self.optimisers
        # A fresh optimiser's first steps would undo earlier training, and a steady rate leaves the colours swinging.
        share = min(1, (number + 1) / 10, 2 * (1 - number / self.course.steps))
        for optimiser in self.optimisers:
            optimiser.param_groups[0]["lr"] = share * self._recipe.learning_rate

        mean, log_variance = gan.encode(real, targets)
        latents = mean + (log_variance / 2).exp() * torch.randn_like(mean)
        gan.prior.observe(latents, gan.classifier.classes[targets], self._crop_px)
        made = gan.generate(torch.cat([latents, gan.draw(targets, self._crop_px)]), targets.repeat(2), self._crop_px)

        logits, _ = gan.classifier.train().logits(gan.class_features(real))
        verdicts, _ = gan.discriminator(torch.cat([real, made.detach()]))
        descend(judging, losses.classification(logits, targets) + losses.discrimination(*verdicts.chunk(3)))

        gan.classifier.eval()
        scale = _FEATURE_WEIGHT * self._crop_px
        with torch.no_grad():
            real_d, real_m = scale * gan.discriminator(real)[1], scale * gan.class_features(real)
        reconstructed_d, sampled_d = (scale * gan.discriminator(made)[1]).chunk(2)
        reconstructed_m, sampled_m = (scale * gan.class_features(made)).chunk(2)
        misfit = losses.reconstruction(
            (real - made[: len(real)]) / _PIXEL_UNIT, real_d - reconstructed_d, real_m - reconstructed_m
        )
        matching = losses.feature_matching(real_d, sampled_d) + losses.class_feature_matching(
            real_m, sampled_m, targets
        )
        making.zero_grad()
        loss = _KL_WEIGHT * losses.divergence(mean, log_variance) + misfit + _MATCHING_WEIGHT * matching
        torch.autograd.backward(loss, inputs=self._makers)
        making.step()
