"""Mask R-CNN (He et al., 2017), as Li et al. (2023) use it for cervical smears."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import Self

import numpy as np
import torch
from torch.nn.functional import grid_sample
from torchvision.models.detection.image_list import ImageList
from torchvision.ops import box_iou, nms

from histoloop_server.arrays import Pixels
from histoloop_server.cells.detectors.backbone import Backbone
from histoloop_server.cells.detectors.crops import Crop
from histoloop_server.cells.detectors.detector import LEAST_CANDIDATE, Detector
from histoloop_server.cells.detectors.glass import padded
from histoloop_server.cells.detectors.rcnn_loss import rcnn_loss
from histoloop_server.cells.detectors.rcnn_network import Regions, load_coco, mask_rcnn
from histoloop_server.cells.detectors.stars import DIRECTIONS, Stars
from histoloop_server.detector_recipe import DetectorRecipe
from histoloop_server.networks.training import as_pictures

# Torchvision rounds each level's stride down, so a side must be a multiple of the coarsest.
_UNIT_PX = 64
# Suppression compares all pairs of boxes, and proposals have a cap, so a large picture is taken in windows.
_WINDOW_PX = 512
_SEAM_PX = 4
_LEAST_OBJECTNESS = 0.3
# A nucleus is reported by the surest of its many boxes, which overstates it. Measured on H&E tissue.
_EXCESS_LOG_ODDS = 1.3
_SAME_IOU = 0.3
_RIVAL_IOU = 0.8
_SAMPLES_A_RAY = 16
_MASKS_AT_ONCE = 256


class RcnnDetector(Detector):
    heads_first_share = 0.1

    def __init__(self, recipe: DetectorRecipe, class_count: int) -> None:
        super().__init__(recipe)
        self.model = mask_rcnn(recipe, class_count)

    @property
    def body(self) -> Backbone:
        body: Backbone = self.model.backbone.body
        return body

    def load_published(self) -> None:
        if self.recipe.coco:
            load_coco(self.model)
        else:
            super().load_published()

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        # COCO's heads were trained on the backbone's fixed statistics.
        self.body.train(mode and not self.recipe.coco)
        self.model.rpn.score_thresh = 0 if mode else min(_LEAST_OBJECTNESS, self.recipe.least_presence)
        return self

    def loss(self, crops: Sequence[Crop], class_weights: torch.Tensor, rng: np.random.Generator) -> torch.Tensor:
        pictures = self._listed([crop.pixels for crop in crops])
        with self.autocast():
            levels = {name: level.float() for name, level in self.model.backbone(pictures.tensors).items()}
        regions = Regions(self.model.roi_heads, pictures, levels, self.autocast)
        return rcnn_loss(self.model.rpn, regions, crops, class_weights)

    def candidates(self, picture: Pixels, severities: Sequence[int]) -> Stars:
        parts = []
        for place in product(*(range(0, side, _WINDOW_PX) for side in picture.shape[1::-1])):
            left, top = corner = np.maximum(np.subtract(place, _UNIT_PX), 0)
            right, bottom = np.add(place, _WINDOW_PX + _UNIT_PX)
            stars = self._in_window(picture[top:bottom, left:right], severities)
            shift = corner.astype(np.float32)
            stars = replace(stars, centres=stars.centres + shift, rings=stars.rings + shift)
            # Two windows place a nucleus a little differently, so both keep one on the seam until they are compared.
            is_near = np.abs(stars.centres - place - _WINDOW_PX / 2) < _WINDOW_PX / 2 + _SEAM_PX
            parts.append(stars[is_near[:, 0] & is_near[:, 1]])
        stars = Stars.joined(parts)
        boxes = np.hstack([stars.rings.min(axis=1), stars.rings.max(axis=1)])
        rows = nms(torch.tensor(boxes), torch.tensor(stars.presence), 2 * _SAME_IOU)
        return stars[np.asarray(rows, np.int64)]

    def _in_window(self, window: Pixels, severities: Sequence[int]) -> Stars:
        pictures = self._listed([window])
        regions = Regions(self.model.roi_heads, pictures, self.model.backbone(pictures.tensors))
        proposals, _ = self.model.rpn(pictures, regions.levels)
        logits, moves = regions.classified(proposals)
        presence = (logits[:, 1:].logsumexp(dim=1) - logits[:, 0] - _EXCESS_LOG_ODDS).sigmoid()
        probabilities = logits[:, 1:].softmax(dim=1)
        rows = (presence >= LEAST_CANDIDATE).nonzero()[:, 0]
        presence, probabilities, classes = presence[rows], probabilities[rows], probabilities[rows].argmax(dim=1)
        boxes = regions.heads.box_coder.decode_single(moves[rows, classes + 1], proposals[0][rows])
        grades = torch.tensor(severities, device=self.device)[classes]
        kept, voices = survivors(boxes, presence, grades, self.recipe.least_presence)
        radii = [
            _radii(regions.masks([boxes[block]], classes[block]))
            for block in (torch.split(kept, _MASKS_AT_ONCE) if self.knows_outlines and len(kept) else ())
        ]
        centres, halves = (boxes[kept, :2] + boxes[kept, 2:]) / 2, (boxes[kept, 2:] - boxes[kept, :2]) / 2
        spokes = centres.new_tensor(DIRECTIONS) * halves[:, None] * (torch.cat(radii)[..., None] if radii else 1)
        columns = centres, centres[:, None] + spokes, presence[kept], probabilities[voices]
        return Stars(*(column.cpu().numpy() for column in columns))

    def _listed(self, pictures: Sequence[Pixels]) -> ImageList:
        """In place of torchvision's transform, which resizes."""
        tensors = as_pictures(np.stack([padded(picture, _UNIT_PX) for picture in pictures]), self.device)
        return ImageList(tensors, [tuple(tensors.shape[2:])] * len(pictures))


def survivors(
    boxes: torch.Tensor, presence: torch.Tensor, severities: torch.Tensor, least_presence: float
) -> tuple[torch.Tensor, torch.Tensor]:
    """The surest box of each nucleus, and the box whose class it takes: the most severe that is all but the same."""
    kept = nms(boxes, presence, _SAME_IOU)
    voices = kept.clone()
    for severity in sorted(set(severities.tolist()))[1:]:
        rivals = ((severities == severity) & (presence >= least_presence)).nonzero()[:, 0]
        if len(rivals):
            overlaps, closest = box_iou(boxes[kept], boxes[rivals]).max(dim=1)
            voices = rivals[closest].where((overlaps > _RIVAL_IOU) & (severities[voices] < severity), voices)
    return kept, voices


def _radii(masks: torch.Tensor) -> torch.Tensor:
    """From logits, (n, side, side): the length of each ray that is inside, where 1 is half the box."""
    step = 2**0.5 / _SAMPLES_A_RAY
    lengths = (torch.arange(_SAMPLES_A_RAY, device=masks.device) + 0.5) * step
    grid = masks.new_tensor(DIRECTIONS)[:, None] * lengths[:, None]
    inside = grid_sample(masks.sigmoid()[None], grid[None], align_corners=False)[0]
    return (inside.sum(dim=2) * step).clip(min=0.2)
