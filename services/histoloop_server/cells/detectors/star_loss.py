"""What the star network learns from a batch of crops."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, smooth_l1_loss

from histoloop_server.arrays import Floats, Integers
from histoloop_server.cells.detectors.crops import Crop
from histoloop_server.cells.detectors.star_network import CELL_PX, Maps, StarNetwork, peaks
from histoloop_server.cells.detectors.stars import DIRECTIONS, RAYS, reach, remoteness, rings

_PEAK_SPREAD = 0.4
_FARTHEST = 1.5
_POINTS_EACH = 3
_POINTS_SPREAD = 0.5
_SPARE_PEAKS = 32
_WEIGHTS = {"centre": 2.0, "inside": 1.0, "radii": 2.0, "offsets": 0.1, "classes": 0.5, "presence": 0.3}


def star_loss(
    network: StarNetwork, maps: Maps, crops: Sequence[Crop], class_weights: torch.Tensor, rng: np.random.Generator
) -> torch.Tensor:
    tensor = partial(torch.as_tensor, device=maps.centre.device)
    centres, radii, classes, is_outlined = (
        np.concatenate([getattr(crop, name) for crop in crops])
        for name in ("centres", "radii", "classes", "is_outlined")
    )
    homes = np.repeat(np.arange(len(crops)), [len(crop.classes) for crop in crops])
    remote, owners = _territories(homes, centres, radii, maps.centre.shape)
    losses = _map_losses(maps, tensor(remote), tensor(np.append(is_outlined, True)[owners]))

    # The heads learn at the map's own peaks, where they will be asked, and around every true centre.
    peak_homes, peak_points = (each[: 2 * len(homes) + _SPARE_PEAKS].cpu().numpy() for each in peaks(maps.centre))
    cells = peak_homes, *(peak_points[:, ::-1].T // CELL_PX).astype(np.int64)
    drawn = np.repeat(np.arange(len(homes)), _POINTS_EACH)
    rays, shares = rng.integers(RAYS, size=len(drawn)), _POINTS_SPREAD * rng.random(len(drawn), np.float32)
    points = np.concatenate([peak_points, centres[drawn] + (shares * radii[drawn, rays])[:, None] * DIRECTIONS[rays]])
    found = network.describe(maps, tensor(np.concatenate([peak_homes, homes[drawn]])), tensor(points))
    nuclei = np.concatenate([np.where(remote[cells] < 1, owners[cells], -1), drawn])
    rows = np.flatnonzero(nuclei >= 0)
    nuclei, points = nuclei[rows], points[rows]

    outlines = rings(centres[nuclei], radii[nuclei]).reshape(-1, 2)
    true_radii, outlined = tensor(reach(points, outlines, np.full(len(rows), RAYS))), tensor(is_outlined[nuclei])
    shorter, longer = found.radii[rows].minimum(true_radii), found.radii[rows].maximum(true_radii)
    losses["radii"] = _mean((longer.sum(dim=1) / shorter.sum(dim=1)).log()[outlined])
    misses = found.offsets[rows] - tensor(centres[nuclei] - points)
    losses["offsets"] = _mean(smooth_l1_loss(misses, torch.zeros_like(misses), reduction="none").ravel())
    losses["classes"] = _mean(
        cross_entropy(found.classes[rows], tensor(classes[nuclei]), class_weights, reduction="none")
    )

    # A peak is right if it is its nucleus's highest, and would be matched to it.
    overlap = shorter.square().sum(dim=1) / longer.square().sum(dim=1)
    nearness = 1 - misses.norm(dim=1) / true_radii.mean(dim=1) / 1.7
    firsts = np.unique(nuclei, return_index=True)[1]
    is_right = torch.zeros_like(found.presence)
    is_right[rows[firsts]] = (20 * (overlap.where(outlined, nearness).detach()[firsts] - 0.5)).sigmoid()
    each = binary_cross_entropy_with_logits(found.presence, is_right, reduction="none")
    losses["presence"] = _mean(each[: len(peak_homes)])
    return torch.stack([_WEIGHTS[name] * loss for name, loss in losses.items()]).sum()


def _map_losses(maps: Maps, remote: torch.Tensor, is_edge_known: torch.Tensor) -> dict[str, torch.Tensor]:
    """Over the area of the nuclei, not of the crops, so that a sparse smear teaches as much as dense tissue."""
    is_inside = (remote < 1).float()
    area = 2 * is_inside.sum() + 0.05 * is_inside.numel()
    centre = (-0.5 * (remote / _PEAK_SPREAD).square()).exp()
    return {
        "centre": binary_cross_entropy_with_logits(maps.centre, centre, reduction="sum") / area,
        "inside": binary_cross_entropy_with_logits(maps.inside, is_inside, is_edge_known, reduction="sum") / area,
    }


def _territories(homes: Integers, centres: Floats, radii: Floats, shape: Sequence[int]) -> tuple[Floats, Integers]:
    """For each cell of the maps, its remoteness from the nucleus that it is least remote from, and that one or -1."""
    remote, owners = np.full(shape, np.inf, np.float32), np.full(shape, -1)
    places = (np.arange(shape[-1], dtype=np.float32) + 0.5) * CELL_PX
    extents = _FARTHEST * radii.max(axis=1, keepdims=True)
    bounds = np.searchsorted(places, np.hstack([centres - extents, centres + extents])).tolist()
    for number, (left, top, right, bottom) in enumerate(bounds):
        window, (x, y) = (homes[number], slice(top, bottom), slice(left, right)), centres[number]
        own = remoteness(places[left:right] - x, places[top:bottom, None] - y, radii[number, None])
        is_nearest = own < np.minimum(remote[window], _FARTHEST)
        remote[window][is_nearest], owners[window][is_nearest] = own[is_nearest], number
    return remote, owners


def _mean(losses: torch.Tensor) -> torch.Tensor:
    return losses.sum() / max(len(losses), 1)
