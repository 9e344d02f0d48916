"""ASAP's XML. An annotation's class is its group."""

from xml.etree.ElementTree import Element

from histoloop.exchange.annotations.drawing import RULERS, Drawing, outline, points, shapes


def read(root: Element) -> Drawing:
    parents = {group.get("Name"): group.get("PartOfGroup") for group in root.iter("Group")}
    found, measurements = [], 0
    for annotation in root.iter("Annotation"):
        corners = sorted(annotation.iter("Coordinate"), key=lambda corner: int(corner.get("Order", 0)))
        vertices = [vertex(corner) for corner in corners]
        kind, group = annotation.get("Type"), annotation.get("PartOfGroup")
        if kind == "Measurement":
            measurements += 1
            continue
        own_name = annotation.get("Name", "")
        names = [name for name in (group, parents.get(group)) if name != "None"]
        names += [] if own_name.startswith("Annotation ") else [own_name]
        found += shapes(names, points(vertices) if kind in ("Dot", "PointSet") else [outline(vertices)])
    return Drawing(found, skipped={RULERS: measurements})


def vertex(element: Element) -> list[float]:
    # ASAP and ImageScope write numbers as the computer's language has them.
    return [float(element.attrib[axis].replace(",", ".")) for axis in "XY"]
