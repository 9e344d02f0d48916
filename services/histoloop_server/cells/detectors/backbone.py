"""The early stages of a timm model."""

from functools import lru_cache
from typing import Any

import timm
import torch
from torch import nn

from histoloop.errors import InvalidInput, SetupError
from histoloop_server.detector_recipe import DetectorRecipe

_ADVICE = "Give a plain convolutional network from timm.list_models(), such as resnet18.tv_in1k."
_RESNET_STAGES = "layer1", "layer2", "layer3", "layer4"
_STRIP_PX = 32, 2048


class Backbone(nn.Module):
    """From pictures, (n, 3, height, width) in [0, 1], to a map for each of `strides` that the model has.

    Attributes:
        strides: Ascending. Only a stride of 2 may be missing.
    """

    def __init__(self, recipe: DetectorRecipe, strides: tuple[int, ...]) -> None:
        super().__init__()
        self.name = name = recipe.backbone
        self._blocks, stages = recipe.stage_blocks, _stages(name)
        if missing := [stride for stride in strides if stride > 2 and stride not in stages]:
            raise InvalidInput(f"The backbone {name} has no features at a stride of {missing[0]} pixels. {_ADVICE}")
        self.strides = [stride for stride in strides if stride in stages]
        self._indices = [stages[stride] for stride in self.strides]
        self.stages = self._create(pretrained=False)
        self.widths: list[int] = self.stages.feature_info.channels()
        settings = timm.models.get_pretrained_cfg(name)
        self.mean = nn.Buffer(torch.tensor(settings.mean)[:, None, None], persistent=False)
        self.std = nn.Buffer(torch.tensor(settings.std)[:, None, None], persistent=False)

    def forward(self, pictures: torch.Tensor) -> list[torch.Tensor]:
        return list(self.stages(((pictures - self.mean) / self.std).contiguous(memory_format=torch.channels_last)))

    def load_published(self) -> None:
        try:
            published = self._create(pretrained=True)
        except Exception as error:
            # The hub's client, its transport and timm each have their own exceptions.
            raise SetupError(
                f"The weights of {self.name} could not be loaded ({' '.join(str(error).split())[:200]}). Check the "
                "network connection, or train from nothing with the detector's option pretrained=False."
            ) from error
        self.stages.load_state_dict(published.state_dict())

    @torch.no_grad()
    def check_local(self) -> None:
        """A NaN at one end of a strip reaches the other only through a layer that looks at the whole picture."""
        strip = torch.zeros(1, 3, *_STRIP_PX)
        strip[..., -8:] = torch.nan
        try:
            maps = self.eval()(strip)
        except Exception as error:
            # Each of timm's families has its own way to refuse a size.
            raise InvalidInput(f"The backbone {self.name} does not take pictures of any size. {_ADVICE}") from error
        if any(each[..., 0].isnan().any() for each in maps):
            raise InvalidInput(
                f"The backbone {self.name} pools, attends or normalises over the whole picture, so a nucleus would "
                f"depend on how a slide is cut into tiles. {_ADVICE}"
            )

    def _create(self, pretrained: bool) -> Any:
        model = timm.create_model(self.name, pretrained=pretrained, features_only=True, out_indices=self._indices)
        for name, stage in list(model.named_children()):
            if name in _RESNET_STAGES and isinstance(stage, nn.Sequential):
                setattr(model, name, stage[: self._blocks])
        return model


@lru_cache(16)
def _stages(name: str) -> dict[int, int]:
    """The last stage at each stride."""
    try:
        # A name with a source, such as hf-hub:, is not a model of timm's own.
        is_known = ":" not in name and timm.is_model(name) and timm.models.get_pretrained_cfg(name) is not None
    except RuntimeError:
        is_known = False
    if not is_known:
        raise InvalidInput(f"There is no backbone {name!r}. {_ADVICE}")
    try:
        # Real weights would draw from the seeded generator, and only when this is not yet cached.
        with torch.device("meta"):
            features = timm.create_model(name, features_only=True).feature_info
    except Exception as error:
        raise InvalidInput(f"The backbone {name} does not give maps of features. {_ADVICE}") from error
    return dict(zip(features.reduction(), features.out_indices, strict=True))
