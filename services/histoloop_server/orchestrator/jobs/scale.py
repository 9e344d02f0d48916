"""Which scale a slide is read at. It is stated by the file or the user, and never guessed."""

from dataclasses import replace

from histoloop.errors import UnreadableFile
from histoloop_server.image_file import LARGEST_TILE_PX, ImageFile
from histoloop_server.orchestrator.cut import Cut
from histoloop_server.orchestrator.images import Image
from histoloop_server.orchestrator.jobs.records import Input

# Enlarging further would pass blur off as detail.
_MOST_ENLARGEMENT = 1.5


def scaled_image(item: Input, file: ImageFile, known: Image | None, cut: Cut) -> Image:
    """`known` is the same content in the project's pool, whose scale and region hold unless the user gives others."""
    row_key = item.row_key or (known.row_key if known else "")
    if file.is_tile:
        return Image(file, item.source, "none", cut.id(file, ""), row_key=row_key)
    if item.given_mpp and (item.overrides_mpp or not (file.mpp_x or known)):
        file, origin = replace(file, mpp_x=item.given_mpp, mpp_y=item.given_mpp), item.mpp_origin
    elif known:
        file, origin = replace(file, mpp_x=known.file.mpp_x, mpp_y=known.file.mpp_y), known.mpp_origin
    elif file.mpp_x:
        origin = "file"
    else:
        raise UnreadableFile(
            f"It states no usable scale, and at {file.width} × {file.height} pixels it is too large to be one patch "
            f"(at most {LARGEST_TILE_PX} a side). Give its micrometres per pixel, as in add(path, mpp=0.25) or "
            "--slide-mpp 0.25, or in a manifest."
        )
    if (coarsest := max(file.mpp_x, file.mpp_y)) > _MOST_ENLARGEMENT * cut.mpp:
        raise UnreadableFile(
            f"At {coarsest:.3g} µm per pixel it is too coarse for patches at {cut.mpp:g}. Use a finer scan, or a "
            "project with a larger mpp."
        )
    region_key = item.region_key or (known.region_key if known else "")
    return Image(file, item.source, origin, cut.id(file, region_key), region_key=region_key, row_key=row_key)
