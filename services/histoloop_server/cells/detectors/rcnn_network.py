"""Torchvision's Mask R-CNN over a timm backbone: slim for a CPU, or at the size that the COCO weights have."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import nn
from torchvision.models import detection
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.faster_rcnn import FastRCNNPredictor, TwoMLPHead
from torchvision.models.detection.image_list import ImageList
from torchvision.models.detection.mask_rcnn import MaskRCNNHeads, MaskRCNNPredictor
from torchvision.ops import FeaturePyramidNetwork, MultiScaleRoIAlign

from histoloop.errors import SetupError
from histoloop_server.cells.detectors.backbone import Backbone
from histoloop_server.detector_recipe import DetectorRecipe

_ANCHORS_PX = 8, 16, 32, 64, 128
_ASPECTS = 0.5, 1.0, 2.0
_TRAINING_ROIS = 128
_BOX_CELLS = 7
_MOST_PROPOSALS = 12_000


class _Size(NamedTuple):
    strides: tuple[int, ...]
    width: int
    box_width: int
    mask_layers: int
    mask_cells: int
    samples: int


_SLIM = _Size((4, 8, 16), 64, 192, 2, 7, 1)
_FULL = _Size((4, 8, 16, 32), 256, 1024, 4, 14, 2)


class _Pyramid(nn.Module):
    def __init__(self, recipe: DetectorRecipe, size: _Size) -> None:
        super().__init__()
        self.body = Backbone(recipe, size.strides)
        self.fpn = FeaturePyramidNetwork(self.body.widths, size.width)
        self.out_channels = size.width

    def forward(self, pictures: torch.Tensor) -> dict[str, torch.Tensor]:
        """A level for each size of anchor."""
        levels = list(self.fpn(dict(enumerate(self.body(pictures)))).values())
        while len(levels) < len(_ANCHORS_PX):
            levels.append(levels[-1][..., ::2, ::2])
        return {str(number): level for number, level in enumerate(levels)}


@dataclass(frozen=True)
class Regions:
    """The heads, over one batch's features. Boxes are a tensor for each picture.

    Attributes:
        precision: Only for layers. In bfloat16 a box would be off by pixels.
    """

    heads: Any
    pictures: ImageList
    levels: dict[str, torch.Tensor]
    precision: Callable[[], AbstractContextManager[Any]] = nullcontext

    def classified(self, boxes: list[torch.Tensor]) -> tuple[torch.Tensor, torch.Tensor]:
        """Logits, (boxes, 1 + classes), and how each class would move the box, (boxes, 1 + classes, 4)."""
        pooled = self.heads.box_roi_pool(self.levels, boxes, self.pictures.image_sizes)
        with self.precision():
            features = self.heads.box_head(pooled)
        logits, moves = self.heads.box_predictor(features.float())
        return logits, moves.unflatten(1, (-1, 4))

    def masks(self, boxes: list[torch.Tensor], classes: torch.Tensor) -> torch.Tensor:
        """Logits, (boxes, side, side)."""
        pooled = self.heads.mask_roi_pool(self.levels, boxes, self.pictures.image_sizes)
        with self.precision():
            logits: torch.Tensor = self.heads.mask_predictor(self.heads.mask_head(pooled))
        return logits[torch.arange(len(classes)), classes + 1].float()


def mask_rcnn(recipe: DetectorRecipe, class_count: int) -> Any:
    """Its first class is the background."""
    size = _FULL if recipe.coco else _SLIM
    levels = [str(number) for number in range(len(size.strides))]
    return detection.MaskRCNN(
        _Pyramid(recipe, size),
        rpn_anchor_generator=AnchorGenerator([(side,) for side in _ANCHORS_PX], [_ASPECTS] * len(_ANCHORS_PX)),
        rpn_pre_nms_top_n_train=200,
        rpn_post_nms_top_n_train=2 * _TRAINING_ROIS,
        rpn_pre_nms_top_n_test=_MOST_PROPOSALS,
        rpn_post_nms_top_n_test=_MOST_PROPOSALS,
        rpn_nms_thresh=0.6,
        rpn_fg_iou_thresh=0.55,
        box_roi_pool=MultiScaleRoIAlign(levels, _BOX_CELLS, size.samples),
        box_head=TwoMLPHead(size.width * _BOX_CELLS**2, size.box_width),
        box_predictor=FastRCNNPredictor(size.box_width, class_count + 1),
        box_batch_size_per_image=_TRAINING_ROIS,
        box_positive_fraction=0.4,
        mask_roi_pool=MultiScaleRoIAlign(levels, size.mask_cells, size.samples),
        mask_head=MaskRCNNHeads(size.width, [size.width] * size.mask_layers, 1),
        mask_predictor=MaskRCNNPredictor(size.width, size.width, class_count + 1),
    )


def load_coco(model: Any) -> None:
    """All but the last layers, which are for COCO's classes."""
    weights = detection.MaskRCNN_ResNet50_FPN_Weights.COCO_V1
    try:
        published = detection.maskrcnn_resnet50_fpn(weights=weights, progress=False).state_dict()
    except Exception as error:
        # The download, the archive and the unpickler each have their own exceptions.
        raise SetupError(
            f"Mask R-CNN's COCO weights could not be loaded ({' '.join(str(error).split())[:200]}). Put {weights.url} "
            f"in {torch.hub.get_dir()}/checkpoints on the server, or leave the detector's option coco out."
        ) from error
    shared = {
        name.replace("backbone.body.", "backbone.body.stages."): value
        for name, value in published.items()
        if ".box_predictor." not in name and ".mask_fcn_logits." not in name
    }
    model.load_state_dict({name: shared.get(name, fresh) for name, fresh in model.state_dict().items()})
