"""Fields of easy nuclei: ellipses that do not touch, on a pale ground, whose colour tells their class."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from histoloop.cells.nucleus import Nucleus

CLASSES = ["normal", "suspect", "abnormal"]
# With these the star detector learns such fields in a few seconds, and downloads nothing.
QUICK = {"pretrained": False, "first_steps": 70, "steps": 40, "batch_size": 4, "crop_px": 64}

GROUND = (236, 228, 234)
_COLOURS = np.array([(50, 80, 200), (40, 160, 60), (190, 30, 40)])
_PITCH_PX = 24
_VERTICES = 16


def field(
    seed: int,
    side: int = 96,
    *,
    height: int | None = None,
    shares: Sequence[float] = (1, 1, 1),
    fill: float = 0.7,
) -> tuple[NDArray[np.uint8], list[Nucleus]]:
    """`side` is the width, and the height unless that is given. `fill` of its squares of 24 px hold a nucleus."""
    rng, height = np.random.default_rng(seed), height or side
    pixels = np.full((height, side, 3), GROUND, np.float32)
    down, across = np.mgrid[:_PITCH_PX, :_PITCH_PX] + 0.5
    angles = np.arange(_VERTICES) * 2 * np.pi / _VERTICES
    nuclei = []
    for row, column in np.argwhere(rng.random((height // _PITCH_PX, side // _PITCH_PX)) < fill):
        kind = rng.choice(len(shares), p=np.divide(shares, sum(shares)))
        radii, angle, middle = rng.uniform(5, 8, 2), rng.uniform(0, np.pi), _PITCH_PX / 2 + rng.uniform(-3, 3, 2)
        axes = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
        is_inside = np.linalg.norm((np.dstack([across, down]) - middle) @ axes.T / radii, axis=2) < 1
        left, top = column * _PITCH_PX, row * _PITCH_PX
        pixels[top : top + _PITCH_PX, left : left + _PITCH_PX][is_inside] = _COLOURS[kind]
        centre = np.add(middle, (left, top))
        outline = centre + (np.column_stack([np.cos(angles), np.sin(angles)]) * radii) @ axes
        x, y = centre.round(2).tolist()
        nuclei.append(Nucleus(CLASSES[kind], x, y, tuple(map(tuple, outline.round(2).tolist()))))
    return (pixels + 2 * rng.standard_normal(pixels.shape, np.float32)).clip(0, 255).astype(np.uint8), nuclei
