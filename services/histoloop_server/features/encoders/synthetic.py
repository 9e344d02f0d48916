"""Fixed pictures that look roughly like H&E, to calibrate and check encoders without anyone's data."""

import numpy as np
from PIL import Image

from histoloop_server.arrays import Floats, Pixels

# Optical densities in red, green and blue.
_HAEMATOXYLIN = np.array([0.65, 0.70, 0.29])
_EOSIN = np.array([0.20, 0.90, 0.35])


def stained_pictures(count: int, side_px: int, seed: int) -> Pixels:
    """(count, side_px, side_px, 3)"""
    # Unlike Generator's, this stream is promised never to change, and stored references depend on it.
    random = np.random.RandomState(seed)

    def noise(grain_px: float) -> Floats:
        cells = max(2, round(side_px / grain_px))
        coarse = Image.fromarray(random.standard_normal((cells, cells, 1))[..., 0].astype(np.float32))
        return np.asarray(coarse.resize((side_px, side_px), Image.Resampling.BICUBIC))[..., None]

    def blobs(grain_px: float, threshold: float) -> Floats:
        return np.asarray((1 + np.tanh(3 * (noise(grain_px) - threshold))) / 2)

    def picture() -> Floats:
        nuclei = blobs(random.uniform(3, 12), random.uniform(0, 2)) * (1 + 0.3 * noise(2))
        fibres = np.maximum(0, 1 + 0.4 * noise(random.uniform(2, 9)) + 0.15 * noise(1.5))
        density = (nuclei * random.uniform(0.6, 2.4) + random.uniform(0, 0.3)) * random.normal(_HAEMATOXYLIN, 0.05)
        density += fibres * random.uniform(0.1, 1.1) * random.normal(_EOSIN, 0.08)
        density *= blobs(random.uniform(6, 48), random.uniform(-2.5, 1.5))
        return np.asarray(random.uniform(225, 255) * np.exp(-density) + 1.5 * noise(1))

    return np.stack([picture() for _ in range(count)]).clip(0, 255).astype(np.uint8)
