"""A U-Net that maps the centres of nuclei, and heads that describe a nucleus from the features at one point."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import nn
from torch.nn import functional

from histoloop_server.cells.detectors.backbone import Backbone
from histoloop_server.cells.detectors.stars import RAYS
from histoloop_server.detector_recipe import DetectorRecipe

CELL_PX = 2
_WIDTHS = {2: 32, 4: 64, 8: 96, 16: 128}
_HIDDEN = 192
_USUAL_RADIUS_PX = 8
_LEAST_PEAK = 0.08


class Maps(NamedTuple):
    """`centre` and `inside` are logits, (n, rows, columns), with a cell for every `CELL_PX`."""

    centre: torch.Tensor
    inside: torch.Tensor
    features: dict[int, torch.Tensor]


class Description(NamedTuple):
    """`presence` and `classes` are logits. `radii` and `offsets`, which lead to the centre, start at the point."""

    presence: torch.Tensor
    classes: torch.Tensor
    radii: torch.Tensor
    offsets: torch.Tensor


class StarNetwork(nn.Module):
    unit_px = max(_WIDTHS)

    def __init__(self, recipe: DetectorRecipe, class_count: int) -> None:
        super().__init__()
        self.body = Backbone(recipe, tuple(_WIDTHS))
        given = zip(self.body.strides, self.body.widths, strict=True)
        self.across = nn.ModuleDict({str(stride): _layer(width, _WIDTHS[stride], 1) for stride, width in given})
        finer = sorted(_WIDTHS, reverse=True)[1:]
        self.up = nn.ModuleDict({str(stride): _layer(_WIDTHS[2 * stride], _WIDTHS[stride], 1) for stride in finer})
        self.merge = nn.ModuleDict({str(stride): _layer(_WIDTHS[stride], _WIDTHS[stride], 3) for stride in finer})
        self.dense = nn.Conv2d(_WIDTHS[CELL_PX], 2, 1)
        self.dense.bias = nn.Parameter(torch.tensor([-2.5, -1.0]))
        width = sum(_WIDTHS.values())
        self.shape = _perceptron(width, RAYS + 2)
        self.presence = _perceptron(width + 1, 1)
        self.classes = _perceptron(width, class_count)

    def forward(self, pictures: torch.Tensor) -> Maps:
        given = dict(zip(self.body.strides, self.body(pictures), strict=True))
        features = {self.unit_px: self.across[str(self.unit_px)](given[self.unit_px]).relu_()}
        for name, up in self.up.items():
            joined = functional.interpolate(up(features[2 * int(name)]), scale_factor=2)
            if name in self.across:
                joined += self.across[name](given[int(name)])
            features[int(name)] = self.merge[name](joined.relu_()).relu_()
        centre, inside = self.dense(features[CELL_PX]).float().unbind(dim=1)
        return Maps(centre, inside, features)

    def describe(self, maps: Maps, pictures: torch.Tensor, points: torch.Tensor) -> Description:
        """`pictures`, (n,), are the positions in the batch of those that the points, (n, 2), are in."""
        features = torch.cat([_at(each, pictures, points / stride) for stride, each in maps.features.items()], dim=1)
        centre = _at(maps.centre.detach()[:, None], pictures, points / CELL_PX)
        radii, offsets = self.shape(features).split([RAYS, 2], dim=1)
        presence = centre + self.presence(torch.cat([features, centre], dim=1))
        return Description(presence[:, 0], self.classes(features), _USUAL_RADIUS_PX * radii.clip(-3, 4).exp(), offsets)


def peaks(centre: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """The pictures and the points of the map's local maxima, the highest first."""
    around = functional.pad(centre.detach(), (1, 1, 1, 1), value=-math.inf)
    around = _highest([around[:, :-2], around[:, 1:-1], around[:, 2:]])
    around = _highest([around[..., :-2], around[..., 1:-1], around[..., 2:]])
    is_peak = (centre == around) & (centre > math.log(_LEAST_PEAK / (1 - _LEAST_PEAK)))
    cells = is_peak.nonzero()[centre[is_peak].argsort(descending=True, stable=True)]
    return cells[:, 0], (cells[:, [2, 1]] + 0.5) * CELL_PX


def _highest(three: Sequence[torch.Tensor]) -> torch.Tensor:
    return three[0].maximum(three[1]).maximum(three[2])


def _at(features: torch.Tensor, pictures: torch.Tensor, points: torch.Tensor) -> torch.Tensor:
    """Bilinear. Unlike grid_sample, it reads channels that lie together, and takes any count for each picture."""
    _, channels, height, width = features.shape
    before = (points - 0.5).floor()
    steps = points.new_tensor([[0, 0], [0, 1], [1, 0], [1, 1]])[:, None]
    weights = (1 - (points - 0.5 - before - steps).abs()).prod(dim=2, keepdim=True)
    x, y = (before + steps).long().unbind(dim=2)
    rows = (pictures * height + y.clip(0, height - 1)) * width + x.clip(0, width - 1)
    corners = features.permute(0, 2, 3, 1).reshape(-1, channels).index_select(0, rows.ravel())
    return (corners.view(4, len(points), channels) * weights).sum(dim=0)


def _layer(inputs: int, outputs: int, side: int) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, side, padding=side // 2, bias=False), nn.BatchNorm2d(outputs))


def _perceptron(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, _HIDDEN), nn.ReLU(), nn.Linear(_HIDDEN, outputs))
