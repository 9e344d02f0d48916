"""What a detector of nuclei is and how it is trained. The recipe's fields are users' options."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

from histoloop.errors import InvalidInput
from histoloop_server.options import ranged

_MOST_STEPS = 10_000_000
_MOST_BLOCKS = 100
_CROP_UNIT_PX = 32
_DEFAULTS: Mapping[str, Mapping[str, Any]] = {
    "star": {
        "backbone": "resnet18.tv_in1k",
        "stage_blocks": 1,
        "first_steps": 1200,
        "steps": 500,
        "batch_size": 6,
        "crop_px": 96,
        "learning_rate": 3e-3,
        "least_presence": 0.4,
    },
    "mask-rcnn": {
        "backbone": "resnet18.tv_in1k",
        "stage_blocks": 1,
        "first_steps": 600,
        "steps": 250,
        "batch_size": 3,
        "crop_px": 128,
        "learning_rate": 3e-3,
        "least_presence": 0.4,
    },
}
_COCO_BACKBONE = "resnet50"
_COCO_DEFAULTS = {"backbone": _COCO_BACKBONE, "stage_blocks": _MOST_BLOCKS, "learning_rate": 5e-4}


@dataclass(frozen=True)
class DetectorRecipe:
    """An option whose default is 0 or empty takes the network's own.

    Attributes:
        backbone: A convolutional timm model's name.
        stage_blocks: The most blocks that are kept of each stage of a ResNet. Other backbones keep all.
        pretrained: The backbone starts from its published weights.
        coco: Mask R-CNN has torchvision's full size, and starts from its COCO weights.
        first_steps: From fresh weights. After more corrections it goes on for `steps`.
        crop_px: The side of the parts of fields that a step sees. It should be twice the largest nucleus or more.
        learning_rate: At its peak.
        most_class_weight: A class weighs as many times more than the commonest as it is rarer, up to this.
        oversampling: The share of crops that are put on a nucleus, of each class equally often.
        point_radius_px: The size that a nucleus marked by a point is taken to have, where no outlines show it.
        least_presence: A less probable nucleus is not reported.
    """

    network: Literal["star", "mask-rcnn"] = "star"
    backbone: str = ""
    stage_blocks: int = ranged(0, 0, _MOST_BLOCKS)
    pretrained: bool = True
    coco: bool = False
    first_steps: int = ranged(0, 0, _MOST_STEPS)
    steps: int = ranged(0, 0, _MOST_STEPS)
    batch_size: int = ranged(0, 0, 256)
    crop_px: int = ranged(0, 0, 1024)
    learning_rate: float = ranged(0.0, 0, 1)
    most_class_weight: float = ranged(20.0, 1, 1000)
    oversampling: float = ranged(0.5, 0, 1)
    point_radius_px: float = ranged(7.0, 2, 100)
    least_presence: float = ranged(0.0, 0, 1)

    def __post_init__(self) -> None:
        if self.crop_px % _CROP_UNIT_PX or self.crop_px == _CROP_UNIT_PX:
            raise InvalidInput(f"The option crop_px is {self.crop_px}. Give a multiple of {_CROP_UNIT_PX} from 64 up.")
        if self.coco and self.network != "mask-rcnn":
            raise InvalidInput("The COCO weights are Mask R-CNN's. Give network='mask-rcnn', or leave coco out.")
        if self.coco and self.backbone.partition(".")[0] not in ("", _COCO_BACKBONE):
            raise InvalidInput(f"The COCO weights are for {_COCO_BACKBONE}, not {self.backbone}. Leave backbone out.")

    def resolved(self) -> "DetectorRecipe":
        """With the network's own defaults filled in."""
        defaults = {**_DEFAULTS[self.network], **(_COCO_DEFAULTS if self.coco else {})}
        return replace(self, **{name: getattr(self, name) or value for name, value in defaults.items()})

    def steps_for(self, is_continued: bool) -> int:
        return self.resolved().steps if is_continued else self.resolved().first_steps


@dataclass(frozen=True)
class DetectorCourse:
    """One training, from its first step to its last.

    Attributes:
        class_count: Any that were added since the weights that it continues from come last.
    """

    steps: int
    seed: int
    class_count: int
    is_continued: bool
