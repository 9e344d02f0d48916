"""Any part of a pooled image at any scale, for a viewer."""

import io
from functools import lru_cache

from PIL import Image as Picture

from histoloop.errors import InvalidInput, UnreadableFile
from histoloop_server.orchestrator.images import Image
from histoloop_server.orchestrator.workers.features import overview_key
from histoloop_server.orchestrator.workspace import Workspace

_LARGEST_PX = 2048
_LARGEST_TILE_FIELD = 16_384


def read_region(workspace: Workspace, image: Image, box: tuple[int, int, int, int], size_px: tuple[int, int]) -> bytes:
    """`box` is x, y, width and height in level-0 pixels."""
    file, (x, y, width, height) = image.file, box
    reach = _LARGEST_TILE_FIELD if file.is_tile else 8 * max(file.width, file.height)
    if not (min(*size_px, width, height) > 0 and max(size_px) <= _LARGEST_PX and max(map(abs, box)) <= reach):
        raise InvalidInput(
            f"A region of {width} × {height} at {x}, {y} cannot be drawn at {size_px[0]} × {size_px[1]}. Give one near "
            f"the image, and a picture of 1 to {_LARGEST_PX:,} pixels a side."
        )
    # Without a pyramid, a coarse picture would mean reading much of the slide.
    fineness = max(size_px[0] / width, size_px[1] / height) * max(file.width, file.height)
    if (
        not file.is_tile
        and fineness <= _LARGEST_PX
        and workspace.store.exists(overview_key(file.id))
        and fineness <= max((overview := _overview(workspace, file.id)).size)
    ):
        factor = int(max(overview.size) / max(1, fineness))
        across, down = overview.width / file.width / factor, overview.height / file.height / factor
        edges = across * x, down * y, across * (x + width), down * (y + height)
        picture = overview.reduce(factor).transform(
            size_px, Picture.Transform.EXTENT, edges, Picture.Resampling.BILINEAR, fillcolor="white"
        )
        picture.save(jpeg := io.BytesIO(), "JPEG", quality=90, subsampling=0)
        return jpeg.getvalue()
    # An error leaves out its name, as the reader may be blind to it.
    if image.retired:
        raise UnreadableFile("It has been replaced or retired, so only its labelled patches can be shown.")
    return workspace.features.draw_region(file, box, size_px)


def forget() -> None:
    _overview.cache_clear()


@lru_cache(4)
def _overview(workspace: Workspace, image_id: str) -> Picture.Image:
    return Picture.open(io.BytesIO(workspace.store.read(overview_key(image_id)))).copy()
