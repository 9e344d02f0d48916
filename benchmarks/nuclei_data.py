"""Public fields of H&E tissue with their nuclei, and splits that are fixed by the files' names.

MoNuSeg (Kumar et al. 2017 and 2019, CC BY-NC-SA 4.0) is at 40× and has outlines but no classes.
CRCHistoPhenotypes (Sirinukunwattana et al. 2016, research use only) is at 20× and has classes but only centres.
"""

import csv
import hashlib
from collections.abc import Mapping
from pathlib import Path

import shapely
from defusedxml import ElementTree

from histoloop.cells.nucleus import Nucleus

MONUSEG_CLASSES = ["nucleus"]
CRC_CLASSES = ["epithelial", "fibroblast", "inflammatory", "others"]
CRC_RADIUS_PX = 6
_MONUSEG_PX = 1000
_CRC_PX = 500

Splits = dict[str, list[tuple[Path, list[Nucleus]]]]


def monuseg(folder: Path) -> Splits:
    """`folder` holds the folder monuseg."""
    fields = {path: _outlined(path.with_suffix(".xml")) for path in (folder / "monuseg").glob("*.jpg")}
    return _split(fields, validation=3, test=7)


def crc(folder: Path) -> Splits:
    """`folder` holds the folder crchistophenotypes."""
    folder /= "crchistophenotypes"
    fields: dict[Path, list[Nucleus]] = {path: [] for path in folder.glob("*.jpg")}
    with (folder / "nuclei.csv").open(newline="") as file:
        for row in csv.DictReader(file):
            # The table counts from the middle of the first pixel.
            x, y = (min(max(float(row[axis]) + 0.5, 0), _CRC_PX - 0.01) for axis in "xy")
            fields[folder / row["image"]].append(Nucleus(row["class"], x, y))
    return _split(fields, validation=10, test=20)


def _outlined(path: Path) -> list[Nucleus]:
    """Leaves out stray clicks, which enclose no pixel, and outlines whose centre is off the picture."""
    nuclei = []
    for region in ElementTree.fromstring(path.read_bytes()).iter("Region"):
        outline = [(float(vertex.attrib["X"]), float(vertex.attrib["Y"])) for vertex in region.iter("Vertex")]
        if len(set(outline)) < 3:
            continue
        shape = shapely.make_valid(shapely.Polygon(outline), method="structure")
        if shape.area >= 1 and all(0 <= place < _MONUSEG_PX for place in shape.centroid.coords[0]):
            ring = outline[:-1] if outline[0] == outline[-1] else outline
            nuclei.append(Nucleus(MONUSEG_CLASSES[0], shape.centroid.x, shape.centroid.y, tuple(ring)))
    return nuclei


def _split(fields: Mapping[Path, list[Nucleus]], validation: int, test: int) -> Splits:
    ordered = sorted(fields.items(), key=lambda field: hashlib.sha256(field[0].name.encode()).digest())
    held_out = validation + test
    return {"training": ordered[held_out:], "validation": ordered[test:held_out], "test": ordered[:test]}
