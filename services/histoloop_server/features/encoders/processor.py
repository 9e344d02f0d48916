"""Reads the preprocessing that a Hugging Face model publishes beside its weights."""

import json
from pathlib import Path

from PIL import Image

from histoloop_server.features.encoders.bundle import IMAGENET_MEAN, IMAGENET_STD, Preprocessing


def read_processor(folder: Path, fallback_px: int) -> Preprocessing | None:
    path = folder / "preprocessor_config.json"
    if not path.is_file():
        return None
    config = json.loads(path.read_bytes())
    crop = config.get("crop_size") if config.get("do_center_crop", True) else None
    size = crop or config.get("size") or fallback_px
    if isinstance(size, dict):
        size = size.get("height") or size.get("shortest_edge") or fallback_px
    mean, std = (0.0, 0.0, 0.0), (1.0, 1.0, 1.0)
    if config.get("do_normalize", True):
        mean, std = config.get("image_mean", IMAGENET_MEAN), config.get("image_std", IMAGENET_STD)
    # Ours are for values in [0, 1]; the model's are for values after its own rescaling.
    scale = 255 * (config.get("rescale_factor", 1 / 255) if config.get("do_rescale", True) else 1)
    return Preprocessing(
        int(size),
        tuple(value / scale for value in mean),
        tuple(value / scale for value in std),
        Image.Resampling(config.get("resample", Image.Resampling.BILINEAR)).name.lower(),
    )
