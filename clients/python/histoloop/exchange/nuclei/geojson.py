"""GeoJSON for QuPath, from the corner of the slide's bounds. It can edit annotations, but not detections."""

import itertools
import json
from collections.abc import Mapping
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import shapely

from histoloop.exchange.annotations.geojson import IMAGE_KEY
from histoloop.exchange.exports.qupath import classification
from histoloop.exchange.nuclei import json_text as text
from histoloop.exchange.nuclei.marks import CONFIDENCE, FIELD_NAMES
from histoloop.exchange.nuclei.outlines import Outlines
from histoloop.exchange.nuclei.sheets import Export, Sheet
from histoloop.exchange.results import rectangles_of

_MEASUREMENTS = {"confidence": CONFIDENCE, "suspicion": "Suspicion", "area_um2": "Area µm^2"}


def write(export: Export, path: Path) -> list[Path]:
    colours = export.results.pictures.colours()
    return [_write(sheet, target, colours) for sheet, target in export.targets(path, ".geojson")]


def _write(sheet: Sheet, path: Path, colours: Mapping[str, str]) -> Path:
    features = itertools.chain([_fields(sheet)], (_nuclei(sheet, page, colours) for page in sheet.pages if len(page)))
    return text.write_json(path, {"type": "FeatureCollection", IMAGE_KEY: sheet.image.id}, "features", features)


def _fields(sheet: Sheet) -> pa.Array:
    features, (left, top) = [], sheet.image.bounds[:2]
    for (x, y, width, height), state in zip(rectangles_of([*sheet.states]), sheet.states.values(), strict=True):
        box = shapely.box(x - left, y - top, x - left + width, y - top + height)
        properties = {"objectType": "annotation", "name": FIELD_NAMES[state], "isLocked": True}
        properties["metadata"] = {IMAGE_KEY: sheet.image.id}
        features.append(json.dumps({"type": "Feature", "geometry": box.__geo_interface__, "properties": properties}))
    return pa.array(features, pa.string())


def _nuclei(sheet: Sheet, nuclei: pa.Table, colours: Mapping[str, str]) -> pa.Array:
    outlines = Outlines.of(nuclei, sheet.image.bounds[:2]).closed()
    names = _MEASUREMENTS | {name: f"Probability: {name[2:]}" for name in nuclei.column_names if name.startswith("p_")}
    measured = (text.member(name, nuclei[column]) for column, name in names.items() if column in nuclei.column_names)
    return text.joined(
        '{"type":"Feature","geometry":{"type":',
        pc.if_else(
            outlines.sizes > 0,
            text.joined('"Polygon","coordinates":[[[', text.vertices(outlines, "],["), "]]]"),
            text.joined('"Point","coordinates":[', text.numbers(outlines.centres), "]"),
        ),
        '},"properties":{"objectType":',
        '"annotation"' if sheet.states else '"detection"',
        ',"classification":',
        text.by_label(nuclei, lambda label: classification(label, colours)),
        ',"measurements":{',
        pc.ascii_ltrim(text.joined(*measured), ","),
        "}}}",
    )
