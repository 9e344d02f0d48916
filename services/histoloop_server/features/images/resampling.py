"""Any rectangle of level 0 at any size, from the coarsest level that has the detail."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
from PIL import Image

from histoloop_server.features.images.colour import fluorescence, is_dark_field, without_padding
from histoloop_server.features.images.sources.source import Rectangle, Source

# A level's nominal 4 is often 4.0003, which must still serve a reduction of 4.
_LEVEL_TOLERANCE = 1.02
_LARGEST_READ_PX = 2048

Mapper = Callable[[Callable[[Rectangle], Image.Image], Iterable[Rectangle]], Iterator[Image.Image]]


def read_patch(source: Source, region: Rectangle, size_px: int) -> Image.Image:
    """A slide's patch, as encoders and annotators see it."""
    return source.to_srgb(without_padding(read_scaled(source, region, (size_px, size_px))))


def read_tile(source: Source) -> Image.Image:
    """A small image, whole and at its own size."""
    picture = source.read(0, source.bounds)
    if is_dark_field(np.asarray(picture.resize((32, 32), Image.Resampling.NEAREST))):
        raise fluorescence("it is coloured light on black")
    return source.to_srgb(picture)


def read_scaled(
    source: Source,
    region: Rectangle,
    size: tuple[int, int],
    resampling: Image.Resampling = Image.Resampling.BILINEAR,
    mapper: Mapper = map,
) -> Image.Image:
    """Memory stays bounded however large the region, with or without a pyramid. `mapper` may use threads."""
    reduction = min(region.width / size[0], region.height / size[1])
    level = max(i for i, factor in enumerate(source.downsamples) if i == 0 or factor <= reduction * _LEVEL_TOLERANCE)
    factor = source.downsamples[level]
    step_x, step_y = region.width / factor / size[0], region.height / factor / size[1]

    def read(piece: Rectangle) -> Image.Image:
        x, y = region.x / factor + piece.x * step_x, region.y / factor + piece.y * step_y
        edges = x, y, x + piece.width * step_x, y + piece.height * step_y
        return _read_box(source, level, edges, (piece.width, piece.height), resampling)

    across = size[0] if source.is_striped else min(size[0], max(1, int(_LARGEST_READ_PX / step_x)))
    down = max(1, int(_LARGEST_READ_PX**2 / (across * step_x) / step_y))
    pieces = [
        Rectangle(left, top, min(across, size[0] - left), min(down, size[1] - top))
        for top in range(0, size[1], down)
        for left in range(0, size[0], across)
    ]
    if len(pieces) == 1:
        return read(pieces[0])
    whole = Image.new("RGB", size)
    for piece, picture in zip(pieces, mapper(read, pieces), strict=True):
        whole.paste(picture, piece[:2])
    return whole


def _read_box(
    source: Source, level: int, edges: Sequence[float], size: tuple[int, int], resampling: Image.Resampling
) -> Image.Image:
    # Within a twentieth of a pixel of the level's own grid, interpolating would only blur.
    left, top, right, bottom = (round(edge) if abs(edge - round(edge)) < 0.05 else edge for edge in edges)
    x, y = math.floor(left), math.floor(top)
    picture = source.read(level, Rectangle(x, y, math.ceil(right) - x, math.ceil(bottom) - y))
    return picture.resize(size, resampling, (left - x, top - y, right - x, bottom - y), reducing_gap=3)
