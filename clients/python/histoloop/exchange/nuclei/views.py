"""Nuclei on a picture, as COCO and LabelMe have them: a detector's on the whole image, and people's on each field."""

import io
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
from PIL import Image

from histoloop.exchange.annotations.geojson import IMAGE_KEY
from histoloop.exchange.nuclei.marks import FIELD_KEY, STATE_KEY
from histoloop.exchange.nuclei.outlines import Outlines
from histoloop.exchange.nuclei.sheets import Export
from histoloop.exchange.results import rectangles_of
from histoloop.pictures import MOST_AT_ONCE
from histoloop.replacing import replacing


@dataclass(frozen=True)
class View:
    """`picture` is a path from the folder, `marks` say what it shows, and outlines are in its pixels."""

    stem: str
    picture: str
    size_px: tuple[int, int]
    marks: Mapping[str, str]
    pages: Iterable[tuple[pa.Table, Outlines]]


def views(export: Export, folder: Path, written: list[Path]) -> Iterator[View]:
    """Saves the fields' pictures in the folder, and adds them to `written`."""
    for sheet in export.sheets:
        image, ids = sheet.image, list(sheet.states)
        if not ids:
            pages = ((page, Outlines.of(page)) for page in sheet.pages)
            yield View(sheet.stem, image.source, (image.width, image.height), {IMAGE_KEY: image.id}, pages)
            continue
        batches = (ids[start : start + MOST_AT_ONCE] for start in range(0, len(ids), MOST_AT_ONCE))
        pngs = (png for batch in batches for png in export.results.pictures.patches(batch))
        for field_id, rectangle, page, png in zip(ids, rectangles_of(ids), sheet.pages, pngs, strict=True):
            # A small image's name has the place too, so that an export into its own folder cannot overwrite it.
            stem, size = f"{sheet.stem}_x{rectangle[0]}_y{rectangle[1]}", Image.open(io.BytesIO(png)).size
            written.append(folder / f"{stem}.png")
            with replacing(written[-1]) as partial:
                partial.write_bytes(png)
            own = [(page, Outlines.of(page, rectangle[:2], np.divide(size, rectangle[2:])))] if len(page) else []
            yield View(stem, f"{stem}.png", size, {FIELD_KEY: field_id, STATE_KEY: sheet.states[field_id]}, own)
