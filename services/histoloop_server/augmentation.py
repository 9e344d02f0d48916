"""Changes to a patch that leave its class alone.

A patch is uint8 (scales, side, side, 3), and all its scales are changed alike.
"""

from collections.abc import Callable, Collection, Iterator

import numpy as np
from PIL import Image

from histoloop_server.arrays import Pixels

# The optical densities of haematoxylin, eosin and DAB in red, green and blue (Ruifrok and Johnston, 2001).
_STAINS = np.array([[0.65, 0.70, 0.29], [0.07, 0.99, 0.11], [0.27, 0.57, 0.78]])
_STRENGTH_SPREAD = 0.25
_HUE_SPREAD = 0.05
_NOISE_LEVELS = 8
_NOISY_SHARE = 0.25
_LEAST_VIEW_SHARE = 0.7


def rotate(patch: Pixels, rng: np.random.Generator) -> Pixels:
    return np.rot90(patch, int(rng.integers(4)), axes=(1, 2))


def flip(patch: Pixels, rng: np.random.Generator) -> Pixels:
    return patch[:, :: rng.choice([1, -1]), :: rng.choice([1, -1])]


def stain(patch: Pixels, rng: np.random.Generator) -> Pixels:
    """Each stain a little stronger or weaker, and of a slightly different hue. Glass stays white."""
    changed = np.exp(rng.normal(0, _STRENGTH_SPREAD, (3, 1))) * (_STAINS + rng.normal(0, _HUE_SPREAD, (3, 3)))
    log_light = np.log((patch.astype(np.float32) + 1) / 256) @ np.linalg.solve(_STAINS, changed).astype(np.float32)
    return np.asarray(np.rint(256 * np.exp(log_light) - 1).clip(0, 255), np.uint8)


def noise(patch: Pixels, rng: np.random.Generator) -> Pixels:
    return _noisy(patch, rng) if rng.random() < _NOISY_SHARE else patch


CHANGES: dict[str, Callable[[Pixels, np.random.Generator], Pixels]] = {
    change.__name__: change for change in (rotate, flip, stain, noise)
}


def changed(patch: Pixels, names: Collection[str], rng: np.random.Generator) -> Pixels:
    """One random draw of the named changes, for a network that sees each patch many times."""
    for name, change in CHANGES.items():
        patch = change(patch, rng) if name in names else patch
    return patch


def copies(patch: Pixels, names: Collection[str], rng: np.random.Generator) -> Iterator[Pixels]:
    """A fixed set, for a head that is fitted once: every other orientation, two other stainings, one with noise."""
    mirrored = [patch, patch[:, ::-1], patch[:, :, ::-1]] if "flip" in names else [patch]
    if "rotate" in names:
        mirrored = [np.rot90(each, quarters, axes=(1, 2)) for each in mirrored[:2] for quarters in range(4)]
    yield from mirrored[1:]
    yield from (stain(patch, rng) for _ in range(2 if "stain" in names else 0))
    if "noise" in names:
        yield _noisy(patch, rng)


def view(patch: Pixels, rng: np.random.Generator) -> Pixels:
    """A square part of it, enlarged to the whole and in any orientation."""
    side = patch.shape[1]
    size = rng.uniform(_LEAST_VIEW_SHARE, 1) * side
    left, top = rng.uniform(0, side - size, 2)
    box = left, top, left + size, top + size
    parts = [np.asarray(Image.fromarray(each).resize((side, side), Image.Resampling.BILINEAR, box)) for each in patch]
    return flip(rotate(np.stack(parts), rng), rng)


def _noisy(patch: Pixels, rng: np.random.Generator) -> Pixels:
    values = patch + _NOISE_LEVELS * rng.standard_normal(patch.shape, np.float32)
    return np.asarray(np.rint(values).clip(0, 255), np.uint8)
