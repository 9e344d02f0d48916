"""QuPath's GeoJSON. Its pixels are counted from the corner of the slide's bounds."""

from typing import Any

from shapely.geometry.base import BaseGeometry

from histoloop.exchange.annotations.drawing import Drawing, Shape, line, outline, points, shapes

IMAGE_KEY = "histoloop_image"


def read(root: Any) -> Drawing:
    features = features_of(root)
    found: list[Shape] = []
    hints: dict[str, None] = {}
    # What QuPath detected inside annotations is not what a person drew. It counts only in a file of nothing else.
    drawn = [feature for feature in features if kind_of(feature) not in ("cell", "detection", "tile")] or features
    for feature in drawn:
        properties = feature.get("properties") or {}
        metadata = properties.get("metadata") or {}
        hints[str(metadata.get(IMAGE_KEY, ""))] = None
        if geometry := feature["geometry"] if feature["type"] == "Feature" else feature:
            found += shapes([class_of(properties)], geometries(geometry), str(metadata.get("annotator", "")))
    skipped = {"detections were left out, as the file has annotations": len(features) - len(drawn)}
    return Drawing(found, "bounds", list(filter(None, hints)), skipped)


def features_of(root: Any) -> list[Any]:
    features = root if isinstance(root, list) else root.get("features", [root])
    # These stand for the whole image, or for a core of a tissue array, and not for what was seen there.
    return [feature for feature in features if kind_of(feature) not in ("root", "tmacore")]


def kind_of(feature: Any) -> str:
    """Before version 0.3, QuPath wrote it as an id such as PathCellObject."""
    properties = feature.get("properties") or {}
    kind = properties.get("objectType") or properties.get("object_type") or feature.get("id")
    return str(kind).lower().removeprefix("path").removesuffix("object")


def class_of(properties: Any) -> object:
    named = properties.get("classification")
    if isinstance(named, dict):
        named = named.get("name") or ": ".join(named.get("names", []))
    return named or properties.get("name")


def geometries(geometry: Any) -> list[BaseGeometry]:
    kind = geometry["type"]
    if kind == "GeometryCollection":
        return [part for each in geometry["geometries"] for part in geometries(each)]
    parts = geometry["coordinates"] if kind.startswith("Multi") else [geometry["coordinates"]]
    if kind.endswith("Polygon"):
        return [outline(rings[0], rings[1:]) for rings in parts if rings]
    if kind.endswith("LineString"):
        return [line(part) for part in parts]
    if kind.endswith("Point"):
        return points(parts)
    raise ValueError(f"{kind!r} is not a kind of geometry")
