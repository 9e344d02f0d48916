"""QuPath's objects: a cell's nucleus, a detection, or an annotation that holds neither."""

from dataclasses import replace
from typing import Any

import shapely

from histoloop.exchange.annotations.drawing import Drawing, Shape, shapes
from histoloop.exchange.annotations.geojson import IMAGE_KEY, class_of, features_of, geometries, kind_of
from histoloop.exchange.nuclei.marks import CONFIDENCE, REGION, STATES


def read(root: Any) -> Drawing:
    features = features_of(root)
    hints = [root.get(IMAGE_KEY)] if isinstance(root, dict) else []
    hints += [((each.get("properties") or {}).get("metadata") or {}).get(IMAGE_KEY) for each in features]
    detected, drawn, tiles = list[Shape](), list[Shape](), 0
    for feature in features:
        if (kind := kind_of(feature)) == "tile":
            tiles += 1
        else:
            (detected if kind in ("cell", "detection") else drawn).extend(_shapes(feature))
    centres = shapely.STRtree(shapely.centroid([each.geometry for each in detected]))
    for position, each in enumerate(drawn):
        if not STATES.keys() & each.names and len(centres.query(each.geometry, "contains")) and each.geometry.area:
            drawn[position] = replace(each, names=(REGION,))
    named = [str(each) for each in dict.fromkeys(hints) if each]
    return Drawing([*drawn, *detected], "bounds", named, {"tiles are no nuclei": tiles})


def _shapes(feature: Any) -> list[Shape]:
    properties = feature.get("properties") or {}
    geometry = (feature.get("nucleusGeometry") or feature["geometry"]) if feature["type"] == "Feature" else feature
    parts = geometries(geometry) if geometry else []
    # Several points are as many nuclei, but an outline in pieces is one.
    if len(parts) > 1 and any(part.area for part in parts):
        parts = [shapely.union_all(parts)]
    measured = properties.get("measurements") or {}
    if isinstance(measured, list):
        measured = {each["name"]: each["value"] for each in measured}
    name = " ".join(str(properties.get("name")).lower().split())
    found = shapes([name if name in STATES else class_of(properties)], parts)
    return (
        [replace(each, confidence=float(measured[CONFIDENCE])) for each in found] if CONFIDENCE in measured else found
    )
