"""LabelMe's shapes. A rectangle says where a nucleus is and not its form, so it becomes a point."""

from dataclasses import replace
from typing import Any

from histoloop.exchange.annotations.drawing import Drawing, shapes
from histoloop.exchange.annotations.labelme import geometries, picture
from histoloop.exchange.nuclei.readers.picture import drawing, score_of


def read(root: Any) -> Drawing:
    found = []
    for each in root["shapes"]:
        is_box = each.get("shape_type") in ("rectangle", "oriented_rectangle")
        parts = [part.centroid if is_box else part for part in geometries(each)]
        found += [replace(shape, confidence=score_of(each)) for shape in shapes([each.get("label")], parts)]
    return drawing(found, root, *picture(root))
