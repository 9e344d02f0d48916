"""The CVAE-GAN's latent: a pyramid of maps, flattened; and the distribution that samples are drawn from.

128 numbers cannot hold a texture, and one map's independent values could not give a sample anything larger than a cell.
"""

import torch
from torch import nn

from histoloop_server.recipes import MOST_CLASSES

REDUCTION = 4
CHANNELS = 3
LEVELS = 4
_MEMORY = 0.97


def sides_of(side_px: int) -> list[int]:
    """Each map halves the last, and the coarsest is the whole picture."""
    return [*(side_px // REDUCTION >> level for level in range(LEVELS - 1)), 1]


def maps_of(latents: torch.Tensor, side_px: int) -> list[torch.Tensor]:
    sides = sides_of(side_px)
    levels = torch.split(latents, [CHANNELS * side**2 for side in sides], dim=1)
    return [level.reshape(len(latents), CHANNELS, side, side) for level, side in zip(levels, sides, strict=True)]


class ClassPrior(nn.Module):
    """For each class and level, the Gaussian that the encoder's recent latents follow.

    A short training leaves those far from N(0, I), whose draws the generator would turn into grey noise.
    """

    def __init__(self) -> None:
        super().__init__()
        # Decaying sums of the products of (1, z): a count, a mean and the second moments in one matrix.
        self.moments = nn.Buffer(1e-3 * torch.eye(CHANNELS + 1).repeat(MOST_CLASSES, LEVELS, 1, 1))

    @torch.no_grad()
    def observe(self, latents: torch.Tensor, classes: torch.Tensor, side_px: int) -> None:
        self.moments[classes] *= _MEMORY
        for level, maps in enumerate(maps_of(latents, side_px)):
            values = nn.functional.pad(maps.flatten(2), (0, 0, 1, 0), value=1)
            self.moments[:, level].index_add_(0, classes, values @ values.mT / values.shape[2])

    def draw(self, classes: torch.Tensor, side_px: int) -> torch.Tensor:
        moments = self.moments[classes].double() / self.moments[classes, :, :1, :1]
        # Below its first row, the Cholesky factor of such a matrix is the mean and then the covariance's factor.
        factors = torch.linalg.cholesky(moments + 1e-3 * torch.eye(CHANNELS + 1).to(moments)).float()[:, :, 1:]
        levels = []
        for level, side in enumerate(sides_of(side_px)):
            noise = torch.randn(len(classes), CHANNELS, side**2, device=classes.device)
            levels.append((factors[:, level, :, :1] + factors[:, level, :, 1:] @ noise).flatten(1))
        return torch.cat(levels, dim=1)
