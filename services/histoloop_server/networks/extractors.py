"""Networks from pictures, (n, scales, 3, side, side) in [0, 1], to 128 features."""

import torch
from torch import nn

from histoloop.errors import InvalidInput, SetupError
from histoloop_server.recipes import ClassifierRecipe

FEATURES = 128
_EFFICIENTNET = "efficientnet_b3.ra2_in1k"


class Extractor(nn.Module):
    """A branch for each scale, joined, then a dense ReLU layer."""

    def __init__(self, recipe: ClassifierRecipe) -> None:
        super().__init__()
        own = {"small": lambda: _small(recipe.input_px), "cnn": _cnn}
        name = _EFFICIENTNET if recipe.network == "two-scale" else recipe.network
        branches = [own[name]() if name in own else _timm(name) for _ in range(recipe.scales)]
        self._published = name if recipe.pretrained and name not in own else None
        self.branches = nn.ModuleList(branch for branch, _ in branches)
        self.dropout = nn.Dropout(0.5 if recipe.scales > 1 else 0)
        self.dense = nn.Linear(sum(width for _, width in branches), FEATURES)

    def load_published(self) -> None:
        """If the recipe asks for them, gives the widest scale's branch its published weights."""
        if self._published:
            self.branches[-1].load_state_dict(_timm(self._published, pretrained=True)[0].state_dict())

    def forward(self, pictures: torch.Tensor) -> torch.Tensor:
        joined = torch.cat([branch(pictures[:, scale]) for scale, branch in enumerate(self.branches)], dim=1)
        return torch.relu(self.dense(self.dropout(joined)))


def _small(side_px: int) -> tuple[nn.Module, int]:
    """FocAL's for digits: four 3 × 3 filters and one pooling."""
    layers = nn.Sequential(nn.Conv2d(3, 4, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten())
    return layers, 4 * ((side_px - 2) // 2) ** 2


def _cnn() -> tuple[nn.Module, int]:
    """OHIcsA's classifier. It takes any size, so it can learn from crops."""
    layers = nn.Sequential(_Standardise((0.6,) * 3, (0.2,) * 3))
    for inputs, outputs in ((3, 16), (16, 32), (32, 64)):
        layers.extend(nn.Sequential(convolution := nn.Conv2d(inputs, outputs, 3, 2, 1), nn.ReLU()))
        nn.init.kaiming_normal_(convolution.weight)
    return layers.extend(nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten())), 64


def _timm(name: str, pretrained: bool = False) -> tuple[nn.Module, int]:
    import timm

    try:
        # A name with a source, such as hf-hub:, is not a model of timm's own.
        settings = timm.models.get_pretrained_cfg(name) if ":" not in name and timm.is_model(name) else None
    except RuntimeError:
        settings = None
    if settings is None:
        raise InvalidInput(
            f"There is no network {name!r}. Give small, two-scale, cnn or a name from timm.list_models()."
        )
    try:
        model = timm.create_model(name, pretrained=pretrained, num_classes=0)
    except Exception as error:
        # The hub's client, its transport and timm each have their own exceptions.
        raise SetupError(
            f"The weights of {name} could not be loaded ({' '.join(str(error).split())[:200]}). Check the network "
            "connection, or train from nothing with the learner's option pretrained=False."
        ) from error
    width = getattr(model, "head_hidden_size", model.num_features)
    return nn.Sequential(_Standardise(settings.mean, settings.std), model), width


class _Standardise(nn.Module):
    def __init__(self, mean: tuple[float, ...], std: tuple[float, ...]) -> None:
        super().__init__()
        self.mean = nn.Buffer(torch.tensor(mean)[:, None, None])
        self.std = nn.Buffer(torch.tensor(std)[:, None, None])

    def forward(self, pictures: torch.Tensor) -> torch.Tensor:
        return (pictures - self.mean) / self.std
