"""Random parts of fields, changed in ways that leave their nuclei what they are."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

from histoloop_server.arrays import Floats, Integers, Mask, Pixels
from histoloop_server.augmentation import stain
from histoloop_server.cells.detectors.glass import GLASS
from histoloop_server.cells.detectors.stars import RAYS, following, reach
from histoloop_server.detector_recipe import DetectorRecipe
from histoloop_server.nuclei import Field, Nuclei

_WARPED_SHARE = 0.7
_SCALE_SPREAD = 0.15
_STRETCH_SPREAD = 0.07
_STAINED_SHARE = 0.5
_CONTRAST_SPREAD = 0.15
_BRIGHTNESS_LEVELS = 8
_LEAST_VISIBLE_SHARE = 0.3
_FIELDS_FOR_SIZE = 8


@dataclass(frozen=True)
class Crop:
    """Outlines end at its edges, as they do at a picture's.

    Attributes:
        radii: (n, RAYS), from the centres. A point's are those of a typical nucleus.
    """

    pixels: Pixels
    centres: Floats
    radii: Floats
    classes: Integers
    is_outlined: Mask


class Crops:
    def __init__(self, fields: Sequence[Field], recipe: DetectorRecipe, class_count: int) -> None:
        self._fields, self._recipe = fields, recipe
        self._areas = np.array([field.pixels.size / 3 for field in fields])
        self._counts = np.array([np.bincount(field.nuclei.classes, minlength=class_count) for field in fields])
        self._present = np.flatnonzero(self._counts.sum(axis=0))
        outlined = [field.nuclei for field in fields if len(field.nuclei.vertices)]
        self.has_outlines = bool(outlined)
        self._point_radius_px = _typical_radius(outlined[:_FIELDS_FOR_SIZE]) if outlined else recipe.point_radius_px

    def class_weights(self) -> Floats:
        """By how rare each class still is after oversampling. A class that no field has weighs 1."""
        per_crop = self._counts.sum(axis=0) * self._recipe.crop_px**2 / self._areas.sum()
        seen = per_crop[self._present] + self._recipe.oversampling / max(len(self._present), 1)
        weights = np.ones(len(per_crop), np.float32)
        weights[self._present] = np.minimum(seen.max(initial=0) / seen, self._recipe.most_class_weight)
        return weights

    def draw(self, rng: np.random.Generator) -> Crop:
        side = self._recipe.crop_px
        field, middle = self._place(rng)
        to_field = _warp(rng)
        origin = middle - to_field @ np.full(2, side / 2)
        pixels = _recoloured(_cut(field.pixels, to_field, origin, side), rng)
        to_crop = np.linalg.inv(to_field).T
        near = field.nuclei.where(np.abs((field.nuclei.centres - middle) @ to_crop).max(axis=1) < 0.75 * side)
        centres, vertices = (((each - origin) @ to_crop).astype(np.float32) for each in (near.centres, near.vertices))
        radii = np.full((len(near), RAYS), self._point_radius_px, np.float32)
        is_visible, is_outlined = ((centres >= 0) & (centres < side)).all(axis=1), near.sizes > 0
        if is_outlined.any():
            sizes, inside = near.sizes[is_outlined], vertices.clip(0, side)
            centres[is_outlined] = _middles(inside, sizes)
            radii[is_outlined] = reach(centres[is_outlined], inside, sizes)
            is_visible[is_outlined] = _box_areas(inside, sizes) > _LEAST_VISIBLE_SHARE * _box_areas(vertices, sizes)
        return Crop(pixels, *(column[is_visible] for column in (centres, radii, near.classes, is_outlined)))

    def _place(self, rng: np.random.Generator) -> tuple[Field, Floats]:
        half = self._recipe.crop_px / 2
        if len(self._present) and rng.random() < self._recipe.oversampling:
            counts = self._counts[:, wanted := rng.choice(self._present)]
            field = self._fields[rng.choice(len(counts), p=counts / counts.sum())]
            middle = rng.choice(field.nuclei.centres[field.nuclei.classes == wanted]) + rng.uniform(-0.6, 0.6, 2) * half
        else:
            field = self._fields[rng.choice(len(self._areas), p=self._areas / self._areas.sum())]
            middle = rng.random(2) * field.pixels.shape[1::-1]
        size = np.array(field.pixels.shape[1::-1])
        margin = np.minimum(half, size / 2)
        return field, np.rint(middle.clip(margin, size - margin))


def _warp(rng: np.random.Generator) -> Floats:
    """Some are only quarter turns and mirrorings, which keep a picture as sharp as those that are detected in."""
    is_warped = rng.random() < _WARPED_SHARE
    angle = rng.uniform(0, 2 * np.pi) if is_warped else rng.integers(4) * np.pi / 2
    scales = np.exp(is_warped * (rng.normal(0, _SCALE_SPREAD) + rng.normal(0, _STRETCH_SPREAD, 2)))
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]).round(12)
    return np.asarray(turn * scales * [1, rng.choice([1, -1])])


def _cut(pixels: Pixels, to_field: Floats, origin: Floats, side: int) -> Pixels:
    """Reads only the part of the field that it needs."""
    corners = origin + side * np.array([[0, 0], [0, 1], [1, 0], [1, 1]]) @ to_field.T
    (left, top), (right, bottom) = (corners.min(axis=0) - 1).clip(0).astype(int), (corners.max(axis=0) + 2).astype(int)
    part = Image.fromarray(np.ascontiguousarray(pixels[top:bottom, left:right]))
    matrix = np.column_stack([to_field, origin - (left, top)]).ravel().tolist()
    return np.asarray(
        part.transform((side, side), Image.Transform.AFFINE, matrix, Image.Resampling.BILINEAR, fillcolor=(GLASS,) * 3)
    )


def _recoloured(pixels: Pixels, rng: np.random.Generator) -> Pixels:
    if rng.random() < _STAINED_SHARE:
        pixels = stain(pixels, rng)
    mean, contrast = pixels.mean(), np.exp(rng.normal(0, _CONTRAST_SPREAD))
    levels = (np.arange(256) - mean) * contrast + mean + rng.normal(0, _BRIGHTNESS_LEVELS)
    return np.asarray(np.rint(levels).clip(0, 255).astype(np.uint8)[pixels])


def _middles(vertices: Floats, sizes: Integers) -> Floats:
    """Of the lines, not of the areas, whose parts cancel where an outline crosses itself."""
    starts, ends = np.cumsum(sizes) - sizes, vertices[following(sizes)]
    lengths = np.linalg.norm(ends - vertices, axis=1, keepdims=True) + 1e-6
    return np.asarray(np.add.reduceat(lengths * (vertices + ends) / 2, starts) / np.add.reduceat(lengths, starts))


def _box_areas(vertices: Floats, sizes: Integers) -> Floats:
    starts = np.cumsum(sizes) - sizes
    return np.asarray((np.maximum.reduceat(vertices, starts) - np.minimum.reduceat(vertices, starts)).prod(axis=1))


def _typical_radius(outlined: Sequence[Nuclei]) -> float:
    offsets = np.concatenate([each.vertices - np.repeat(each.centres, each.sizes, axis=0) for each in outlined])
    return max(float(np.median(np.linalg.norm(offsets, axis=1))), 2.0)
