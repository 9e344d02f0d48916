"""The four networks of a conditional VAE-GAN (Bao et al., 2017). Pictures are (n, 3, side, side) in [0, 1].

All are convolutional throughout, so they can learn from crops and then work on whole patches.
"""

from collections.abc import Sequence

import torch
from torch import nn
from torch.nn import functional

from histoloop_server.generative.prior import CHANNELS, LEVELS, REDUCTION, ClassPrior, maps_of, sides_of
from histoloop_server.networks.classifier import Classifier
from histoloop_server.recipes import MOST_CLASSES, GanRecipe

_SLOPE = 0.2


class CvaeGan(nn.Module):
    """A method's `targets` are positions among `classes`."""

    def __init__(self, recipe: GanRecipe, classes: Sequence[int], device: torch.device) -> None:
        super().__init__()
        self.encoder = _Encoder(recipe.width)
        self.generator = _Generator(recipe.width)
        self.discriminator = _Discriminator(recipe.width)
        self.classifier = Classifier(recipe.classifier, classes, device)
        self.prior = ClassPrior()
        self.to(device)

    def encode(self, pictures: torch.Tensor, targets: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The mean and the log variance of q(z|x,y)."""
        mean, log_variance = self.encoder(pictures, self.classifier.classes[targets]).unbind(1)
        return mean, log_variance.clamp(-12, 4)

    def generate(self, latents: torch.Tensor, targets: torch.Tensor, side_px: int) -> torch.Tensor:
        pictures: torch.Tensor = self.generator(latents, self.classifier.classes[targets], side_px)
        return pictures

    def class_features(self, pictures: torch.Tensor) -> torch.Tensor:
        features: torch.Tensor = self.classifier.extractor(pictures[:, None])
        return features

    def reconstruct(self, pictures: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        return self.generate(self.encode(pictures, targets)[0], targets, pictures.shape[-1])

    def draw(self, targets: torch.Tensor, side_px: int) -> torch.Tensor:
        return self.prior.draw(self.classifier.classes[targets], side_px)


class _ByClass(nn.Module):
    """Scales and shifts each channel by the class."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.table = nn.Parameter(torch.zeros(MOST_CLASSES, 2, channels, 1, 1))

    def forward(self, maps: torch.Tensor, classes: torch.Tensor) -> torch.Tensor:
        scale, shift = self.table[classes].unbind(1)
        return maps * (1 + scale) + shift


class _Residual(nn.Sequential):
    def __init__(self, channels: int) -> None:
        first, second = (nn.Conv2d(channels, channels, size, padding=size // 2) for size in (3, 1))
        super().__init__(nn.LeakyReLU(_SLOPE), first, nn.LeakyReLU(_SLOPE), second)

    def forward(self, maps: torch.Tensor) -> torch.Tensor:
        change: torch.Tensor = super().forward(maps)  # type: ignore[no-untyped-call]
        return maps + change


class _Encoder(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        entry = nn.Conv2d(3, 3 * width, 2 * REDUCTION, REDUCTION, REDUCTION // 2, padding_mode="replicate")
        self.entry = nn.Sequential(entry, _Residual(3 * width))
        self.exits = nn.ModuleList(nn.Conv2d(3 * width, 2 * CHANNELS, 1) for _ in range(LEVELS))
        self.by_class = _ByClass(3 * width)

    def forward(self, pictures: torch.Tensor, classes: torch.Tensor) -> torch.Tensor:
        """(n, 2, latent size). Each level describes what the coarser ones leave out."""
        maps, levels = self.by_class(self.entry(4 * pictures - 2), classes), []
        for exit_, coarser in zip(self.exits, [*sides_of(pictures.shape[-1])[1:], 0], strict=True):
            detail = maps
            if coarser:
                maps = functional.adaptive_avg_pool2d(maps, coarser)
                detail = detail - _enlarged(maps, detail.shape[-1])
            levels.append(exit_(detail).reshape(len(pictures), 2, -1))
        return torch.cat(levels, dim=2)


class _Generator(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.entries = nn.ModuleList(
            nn.Conv2d(CHANNELS, 3 * width, 3, padding=1, padding_mode="replicate") for _ in range(LEVELS)
        )
        self.by_class = _ByClass(3 * width)
        exit_ = nn.Conv2d(3 * width, 3 * REDUCTION**2, 3, padding=1, padding_mode="replicate")
        self.exit = nn.Sequential(_Residual(3 * width), exit_, nn.PixelShuffle(REDUCTION))

    def forward(self, latents: torch.Tensor, classes: torch.Tensor, side_px: int) -> torch.Tensor:
        maps = latents.new_zeros(1, 1, 1, 1)
        for level, entry in [*zip(maps_of(latents, side_px), self.entries, strict=True)][::-1]:
            maps = entry(level) + _enlarged(maps, level.shape[-1])
        pictures: torch.Tensor = self.exit(self.by_class(maps, classes))
        return 0.5 + pictures / 8


class _Discriminator(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first = nn.Conv2d(3, width, 4, 2, 1)
        self.second = nn.Conv2d(width, 2 * width, 4, 2, 1)
        self.verdict = nn.Sequential(nn.Linear(2 * width, 4 * width), nn.LeakyReLU(_SLOPE), nn.Linear(4 * width, 1))

    def forward(self, pictures: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The logit of being real, and the features that give it."""
        features = _active(self.second(_active(self.first(4 * pictures - 2)))).mean(dim=(2, 3))
        return self.verdict(features)[:, 0], features


def _active(maps: torch.Tensor) -> torch.Tensor:
    return functional.leaky_relu(maps, _SLOPE)


def _enlarged(maps: torch.Tensor, side: int) -> torch.Tensor:
    return maps if maps.shape[-1] == 1 else functional.interpolate(maps, side, mode="bilinear")
