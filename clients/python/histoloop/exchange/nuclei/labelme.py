"""LabelMe's JSON: a file for each picture. LabelMe keeps the keys that it does not know."""

from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from histoloop.exchange.nuclei import json_text as text
from histoloop.exchange.nuclei.outlines import Outlines
from histoloop.exchange.nuclei.sheets import Export, is_one_file
from histoloop.exchange.nuclei.views import views


def write(export: Export, path: Path) -> list[Path]:
    is_file, written = is_one_file(path, ".json", export.fields or len(export.results.named())), list[Path]()
    for view in views(export, path.parent if is_file else path, written):
        head: dict[str, object] = {
            "version": "5.5.0",
            "flags": {},
            "imagePath": view.picture,
            "imageData": None,
            **view.marks,
        }
        size = dict(zip(("imageWidth", "imageHeight"), view.size_px, strict=True))
        target, shapes = path if is_file else path / f"{view.stem}.json", (_shapes(*page) for page in view.pages)
        written.append(text.write_json(target, {**head, **size}, "shapes", shapes))
    return written


def _shapes(nuclei: pa.Table, outlines: Outlines) -> pa.Array:
    return text.joined(
        '{"label":',
        text.by_label(nuclei, str),
        ',"group_id":null,"description":"","flags":{},"shape_type":',
        pc.if_else(
            outlines.sizes > 0,
            text.joined('"polygon","points":[[', text.vertices(outlines, "],[")),
            text.joined('"point","points":[[', text.numbers(outlines.centres)),
        ),
        "]]",
        text.member("score", nuclei["confidence"]),
        "}",
    )
