"""ALHS's autoencoder: a residual encoder and its mirror image, trained on an L1 loss."""

import copy
import math
from itertools import pairwise

import torch
from torch import nn

from histoloop_server.networks.training import Arrays, Examples, PatchTrainer, descend, weights_of
from histoloop_server.recipes import AutoencoderRecipe, Course

_WEIGHT_DECAY = 2e-5
# The stem's channels; then each stage's, with its number of blocks. The second is ResNet-50.
_SHAPES = {
    "small": (32, ((32, 1), (64, 1))),
    "resnet50": (64, ((256, 3), (512, 4), (1024, 6), (2048, 3))),
}


class Autoencoder(nn.Module):
    def __init__(self, recipe: AutoencoderRecipe) -> None:
        super().__init__()
        stem, stages = _SHAPES[recipe.network]
        self.encoder = nn.Sequential(_layer(3, stem, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1))
        self.decoder = nn.Sequential(
            nn.Conv2d(stem, 3 * 16, 3, padding=1, padding_mode="replicate"), nn.PixelShuffle(4)
        )
        inputs = stem
        for stage, (channels, blocks) in enumerate(stages):
            for block, (before, after) in enumerate(pairwise([inputs, *[channels] * blocks])):
                halves = stage > 0 and block == 0
                self.encoder.append(_Bottleneck(before, after, channels // 4, 2 if halves else 1))
                self.decoder.insert(0, _Bottleneck(after, before, channels // 4, 1))
                if halves:
                    self.decoder.insert(0, nn.Upsample(scale_factor=2))
            inputs = channels

    def forward(self, pictures: torch.Tensor) -> torch.Tensor:
        made: torch.Tensor = self.decoder(self.encoder(pictures))
        return 0.5 + made / 8

    def latents(self, pictures: torch.Tensor) -> torch.Tensor:
        """The encoder's last map, averaged over the picture."""
        maps: torch.Tensor = self.encoder(pictures)
        return maps.mean(dim=(2, 3))


class AutoencoderTrainer(PatchTrainer):
    """Its result is the weights at the end of the epoch with the lowest loss."""

    def __init__(self, recipe: AutoencoderRecipe, course: Course, examples: Examples, device: torch.device) -> None:
        super().__init__(course, examples, device)
        self.batch_size, self._steps_per_epoch = recipe.batch_size, course.steps // recipe.epochs
        self.network = nn.ModuleDict({"now": (now := Autoencoder(recipe)), "best": copy.deepcopy(now)})
        self.network.register_buffer("losses", torch.tensor([0, math.inf]))
        self.network.to(device)
        self.optimisers = [
            torch.optim.Adam(now.parameters(), recipe.learning_rate, weight_decay=_WEIGHT_DECAY, fused=True)
        ]

    def step(self, number: int, pictures: torch.Tensor, targets: torch.Tensor) -> None:
        now, best = self.network.children()
        loss = nn.functional.l1_loss(now(pictures[:, 0]), pictures[:, 0])
        descend(self.optimisers[0], loss)
        total, lowest = self.network.get_buffer("losses")
        total += loss.detach()
        if (number + 1) % self._steps_per_epoch == 0:
            if total < lowest:
                lowest.copy_(total)
                best.load_state_dict(now.state_dict())
            total.zero_()

    def result(self) -> Arrays:
        return weights_of(self.network.get_submodule("best"))


class _Bottleneck(nn.Module):
    def __init__(self, inputs: int, outputs: int, narrow: int, stride: int) -> None:
        super().__init__()
        self.change = nn.Sequential(
            _layer(inputs, narrow, 1),
            nn.ReLU(),
            _layer(narrow, narrow, 3, stride),
            nn.ReLU(),
            _layer(narrow, outputs, 1),
        )
        self.shortcut = _layer(inputs, outputs, 1, stride) if (inputs, stride) != (outputs, 1) else nn.Identity()

    def forward(self, maps: torch.Tensor) -> torch.Tensor:
        return torch.relu(self.change(maps) + self.shortcut(maps))


def _layer(inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs))
