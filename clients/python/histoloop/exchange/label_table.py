"""A table of labels: its columns, and the place that a row names."""

from collections.abc import Iterable
from pathlib import Path

import shapely

from histoloop.exchange.table_reader import SLIDE_HEADINGS, Row, read_table
from histoloop.records import ImageInfo

_COLUMNS = {
    "slide": SLIDE_HEADINGS,
    "label": ("class", "answer"),
    "annotator": ("reader",),
    "x": (),
    "y": (),
    "size": (),
    "id": (),
}


def read_labels(path: Path) -> Iterable[Row]:
    return read_table(path, _COLUMNS, ["slide", "label"])


def place_of(row: Row, image: ImageInfo) -> shapely.Polygon | shapely.Point:
    """A row's square; or its point, which a patch's own corner is too; or all of a tile."""
    if not (row["x"] or row["y"]):
        if image.mpp:
            raise row.error(
                f"it gives no x and y in the slide {row['slide']}. A whole slide's label belongs in a manifest."
            )
        return shapely.box(0, 0, image.width, image.height)
    x, y, size = row.number("x"), row.number("y"), row.number("size") if row["size"] else 0
    if size < 0:
        raise row.error(f"size is {row['size']}. Give the square's side in pixels, or leave it empty for a point.")
    if size == max(image.patch_width, image.patch_height):
        return shapely.box(x, y, x + image.patch_width, y + image.patch_height)
    return shapely.box(x, y, x + size, y + size) if size > 0 else shapely.Point(x, y)
