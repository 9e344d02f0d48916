"""Mask R-CNN's losses. Torchvision's own cannot weigh classes, nor take a nucleus that has no outline."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, smooth_l1_loss

from histoloop_server.arrays import Floats
from histoloop_server.cells.detectors.crops import Crop
from histoloop_server.cells.detectors.rcnn_network import Regions
from histoloop_server.cells.detectors.stars import remoteness, rings

_MASKS_EACH = 24


def rcnn_loss(
    proposer: nn.Module, regions: Regions, crops: Sequence[Crop], class_weights: torch.Tensor
) -> torch.Tensor:
    """The background weighs 1."""
    tensor = partial(torch.as_tensor, device=class_weights.device)
    targets = [{"boxes": tensor(_boxes(crop)), "labels": tensor(crop.classes + 1), "masks": None} for crop in crops]
    proposals, proposal_losses = proposer(regions.pictures, regions.levels, targets)
    boxes, matches, labels, moves = regions.heads.select_training_samples(proposals, targets)
    logits, found_moves = regions.classified(boxes)
    every_label = torch.cat(labels)
    weights = torch.cat([class_weights.new_ones(1), class_weights])
    class_loss = cross_entropy(logits, every_label, weights, reduction="sum")
    rows = every_label.nonzero()[:, 0]
    box_loss = smooth_l1_loss(found_moves[rows, every_label[rows]], torch.cat(moves)[rows], beta=1 / 9, reduction="sum")
    mask_loss = _mask_loss(regions, crops, boxes, matches, labels)
    loss: torch.Tensor = sum(proposal_losses.values()) + (class_loss + box_loss) / max(len(logits), 1) + mask_loss
    return loss


def _mask_loss(
    regions: Regions,
    crops: Sequence[Crop],
    boxes: Sequence[torch.Tensor],
    matches: Sequence[torch.Tensor],
    labels: Sequence[torch.Tensor],
) -> torch.Tensor | float:
    chosen, columns = [], []
    for crop, own_boxes, own_matches, own_labels in zip(crops, boxes, matches, labels, strict=True):
        rows, nuclei = np.flatnonzero(own_labels.cpu().numpy()), own_matches.cpu().numpy()
        rows = rows[crop.is_outlined[nuclei[rows]]]
        rows = rows[torch.randperm(len(rows))[:_MASKS_EACH].numpy()]
        chosen.append(own_boxes[rows])
        columns.append([column[nuclei[rows]] for column in (crop.centres, crop.radii, crop.classes)])
    centres, radii, classes = map(np.concatenate, zip(*columns, strict=True))
    if not len(classes):
        return 0.0
    logits = regions.masks(chosen, torch.as_tensor(classes))
    masks = _masks(torch.cat(chosen).cpu().numpy(), centres, radii, logits.shape[-1])
    return binary_cross_entropy_with_logits(logits, torch.as_tensor(masks, device=logits.device))


def _boxes(crop: Crop) -> Floats:
    outlines = rings(crop.centres, crop.radii)
    return np.hstack([outlines.min(axis=1), outlines.max(axis=1)])


def _masks(boxes: Floats, centres: Floats, radii: Floats, side: int) -> Floats:
    shares = (np.mgrid[:side, :side][::-1].reshape(2, -1) + 0.5) / side
    offsets = (boxes[:, :2] - centres)[..., None] + (boxes[:, 2:] - boxes[:, :2])[..., None] * shares
    return (remoteness(offsets[:, 0], offsets[:, 1], radii) < 1).reshape(-1, side, side).astype(np.float32)
