"""Any rectangle of level 0 at any size, from the coarsest level that has the detail."""

import math

from PIL import Image

from histoloop_server.features.images.source import Rectangle, Source

# A level's nominal 4 is often 4.0003, which must still serve a reduction of 4.
_LEVEL_TOLERANCE = 1.02
_LARGEST_READ_PX = 2048

Box = tuple[float, float, float, float]


def read_scaled(
    source: Source,
    region: Rectangle,
    size: tuple[int, int],
    resampling: Image.Resampling = Image.Resampling.BILINEAR,
) -> Image.Image:
    """Memory stays bounded however large the region, with or without a pyramid."""
    reduction = min(region.width / size[0], region.height / size[1])
    level = max(i for i, factor in enumerate(source.downsamples) if i == 0 or factor <= reduction * _LEVEL_TOLERANCE)
    factor = source.downsamples[level]
    step_x, step_y = region.width / factor / size[0], region.height / factor / size[1]

    def piece(left: int, top: int, width: int, height: int) -> Image.Image:
        x, y = region.x / factor + left * step_x, region.y / factor + top * step_y
        return _read_box(source, level, (x, y, x + width * step_x, y + height * step_y), (width, height), resampling)

    side = max(1, int(_LARGEST_READ_PX / max(step_x, step_y)))
    if max(size) <= side:
        return piece(0, 0, *size)
    whole = Image.new("RGB", size)
    for top in range(0, size[1], side):
        for left in range(0, size[0], side):
            whole.paste(piece(left, top, min(side, size[0] - left), min(side, size[1] - top)), (left, top))
    return whole


def _read_box(source: Source, level: int, box: Box, size: tuple[int, int], resampling: Image.Resampling) -> Image.Image:
    # Within a twentieth of a pixel of the level's own grid, interpolating would only blur.
    box = tuple(round(edge) if abs(edge - round(edge)) < 0.05 else edge for edge in box)  # type: ignore[assignment]
    left, top = math.floor(box[0]), math.floor(box[1])
    picture = source.read(level, Rectangle(left, top, math.ceil(box[2]) - left, math.ceil(box[3]) - top))
    return picture.resize(size, resampling, (box[0] - left, box[1] - top, box[2] - left, box[3] - top))
