"""A row for each nucleus: `x` and `y` in level-0 pixels, and any of its image, class, outline and confidence."""

import re
from collections import defaultdict
from pathlib import Path

import numpy as np
import shapely

from histoloop.exchange.annotations.drawing import Drawing, Shape, outline
from histoloop.exchange.nuclei.marks import FIELD_NAMES
from histoloop.exchange.results import image_id_of, rectangles_of
from histoloop.exchange.table_reader import SLIDE_HEADINGS, Row, has_decimals, read_table

_COLUMNS = {
    "slide": SLIDE_HEADINGS,
    "label": ("class", "classification", "classname", "celltype", "category", "type"),
    "x": ("xpx", "centroidx", "centroidxpx", "centrex", "centerx"),
    "y": ("ypx", "centroidy", "centroidypx", "centrey", "centery"),
    "confidence": (),
    "outline": (),
    "field": (),
    "state": (),
}
_FIELD_ID = re.compile(r"[0-9a-f]{32}(-[0-9]{1,9}){4}")


def read(path: Path) -> list[Drawing]:
    rows = read_table(path, _COLUMNS, ["x", "y"])
    is_decimal = path.suffix.lower() == ".parquet" or has_decimals(rows, ("x", "y"))
    found: dict[tuple[str, str], list[Shape]] = defaultdict(list)
    seen = set[str]()
    for row in rows:
        if "slide" in row.cells and not row["slide"]:
            raise row.error("it names no image. Fill that in, or delete the row.")
        field_id = row["field"] if _FIELD_ID.fullmatch(row["field"]) else ""
        own, state = found[image_id_of(field_id), row["slide"]], row["state"].lower() if field_id else ""
        if state and state not in FIELD_NAMES:
            raise row.error(f"state is {row['state']!r}. Write {' or '.join(FIELD_NAMES)}.")
        if state and field_id not in seen:
            seen.add(field_id)
            ((x, y, width, height),) = rectangles_of([field_id])
            own.append(Shape((FIELD_NAMES[state],), shapely.box(x, y, x + width, y + height)))
        if row["x"] or row["y"] or not state:
            own.append(_nucleus(row, is_decimal or bool(field_id)))
    return [Drawing(own, slide_hints=list(filter(None, hints))) for hints, own in found.items()]


def _nucleus(row: Row, is_decimal: bool) -> Shape:
    centre = row.number("x", small=is_decimal), row.number("y", small=is_decimal)
    try:
        values = np.array(re.findall(r"[^\s,\[\]()]+", row["outline"]), float)
        geometry = outline(values.reshape(-1, 2)) if len(values) else shapely.Point(centre)
    except ValueError:
        raise row.error(f"outline is {row['outline'][:40]!r}. Write the x and y of each vertex in turn.") from None
    confidence = row.number("confidence", small=True) if row["confidence"] else None
    return Shape((row["label"],) if row["label"] else (), geometry, confidence=confidence, centre=centre)
