"""Aperio ImageScope's XML. Regions lie in layers, and a negative region is a hole in its layer."""

from xml.etree.ElementTree import Element

import shapely
from shapely.geometry.base import BaseGeometry

from histoloop.exchange.annotations.asap import vertex
from histoloop.exchange.annotations.drawing import RULERS, Drawing, coordinates, ellipse, outline, rectangle, shapes

_RECTANGLE, _ELLIPSE, _ARROW, _RULER = "1", "2", "3", "4"


def read(root: Element) -> Drawing:
    found, measurements = [], 0
    for layer in root.iter("Annotation"):
        regions = [region for region in layer.iter("Region") if region.get("Type") not in (_ARROW, _RULER)]
        measurements += sum(1 for _ in layer.iter("Region")) - len(regions)
        holes = shapely.union_all([_geometry(region) for region in regions if region.get("NegativeROA") == "1"])
        layer_names = [layer.get("Name"), *_attributes(layer), f"layer {layer.get('Id')}"]
        for region in regions:
            if region.get("NegativeROA") != "1":
                geometry = _geometry(region)
                # An island that was drawn inside a hole is not part of the hole.
                kept = geometry if holes.is_empty or holes.covers(geometry) else geometry.difference(holes)
                found += shapes([region.get("Text"), *_attributes(region), *layer_names], [kept])
    return Drawing(found, skipped={RULERS: measurements})


def _attributes(element: Element) -> list[str | None]:
    """People put the class in an attribute's value, or rename the attribute itself."""
    attributes = element.findall("Attributes/Attribute")
    names = [each.get("Name", "") for each in attributes]
    return [
        *(each.get("Value") for each in attributes),
        *(n for n in names if n != "Description" and not n.isdecimal()),
    ]


def _geometry(region: Element) -> BaseGeometry:
    vertices = coordinates([vertex(each) for each in region.iter("Vertex")])
    if len(vertices) == 2 and region.get("Type") == _ELLIPSE:
        across, down = (vertices[1] - vertices[0]) / 2
        return ellipse(vertices.mean(axis=0), (across, 0), (0, down))
    return rectangle(vertices) if len(vertices) == 2 and region.get("Type") == _RECTANGLE else outline(vertices)
