"""Reads a manifest: a table with a row per slide."""

from collections.abc import Sequence
from pathlib import Path

from histoloop.errors import InvalidInput
from histoloop.exchange.region import read_region
from histoloop.exchange.table_reader import SLIDE_HEADINGS, Row, read_table
from histoloop.records import ManifestReport
from histoloop.scale import MPP_RANGE, is_plausible
from histoloop.slide_names import name_key
from histoloop.v1.resources_pb2 import ManifestRow

_COLUMNS = {
    "slide": SLIDE_HEADINGS,
    "patient": [
        whose + end for whose in ("patient", "case", "subject") for end in ("id", "", "no", "nr", "number", "code")
    ],
    "site": ("siteid", "centre", "center", "hospital", "institution", "dataprovider"),
    "label": ("slidelabel",),
    "mpp": [
        what + unit
        for what in ("", "mpp", "resolution", "scale", "pixelsize", "pixelspacing", "spacing")
        for unit in ("mpp", "um", "umpx", "umpixel", "umperpx", "umperpixel", "micronsperpixel", "microns")
        if what or unit not in ("um", "microns")
    ]
    + ["pixelsize"],
    "region": ("regionfile", "maskfile", "mask", "roi"),
}
_NOT_GIVEN = ("", "-", "na", "n/a", "nan", "none", "null", "unknown", "#n/a")
_REGION_SUFFIXES = (".geojson", ".json", ".xml", ".png", ".tif", ".tiff", ".bmp")
_MOST_NAMED = 10


def read_manifest(path: Path) -> list[ManifestRow]:
    rows: dict[str, Row] = {}
    for row in read_table(path, _COLUMNS, ["slide"]):
        if not row["slide"]:
            raise row.error("it names no slide. Fill that in, or remove the row.")
        first = rows.setdefault(name_key(row["slide"]), row)
        if {**first.cells, "slide": ""} != {**row.cells, "slide": ""}:
            raise row.error(f"{row['slide']} is also on line {first.line}, with other values. Keep one of the two.")
    if not rows:
        raise InvalidInput(f"{path} has no row under its headings. List the slides in it.")
    return [_message(row) for row in rows.values()]


def differences(report: ManifestReport) -> str:
    kinds = {
        "rows of the manifest match no image in the project": report.unmatched_rows,
        "images have no row in the manifest": report.unmatched_slides,
        "slides must be added again to take the scale or region of their rows": report.outdated_slides,
    }
    return "\n".join(f"{len(names):,} {what}: {some_of(names)}" for what, names in kinds.items() if names)


def some_of(names: Sequence[str]) -> str:
    return ", ".join(names[:_MOST_NAMED]) + (", and more" if len(names) > _MOST_NAMED else "")


def _message(row: Row) -> ManifestRow:
    mpp = 0.0
    if row["mpp"].lower() not in _NOT_GIVEN:
        mpp = row.number("mpp", small=True)
        if not is_plausible(mpp):
            raise row.error(f"mpp is {row['mpp']}. Give micrometres per pixel, {MPP_RANGE}, or leave it empty.")
    # A column "region" may just as well say where in the body the tissue came from.
    is_file = row["region"].lower().endswith(_REGION_SUFFIXES)
    ours = set(_COLUMNS) - (set() if is_file else {"region"})
    return ManifestRow(
        slide=row["slide"],
        patient="" if row["patient"].lower() in _NOT_GIVEN else row["patient"],
        site=row["site"],
        label=row["label"],
        mpp=mpp,
        columns={heading: cell for heading, cell in row.cells.items() if heading not in ours},
        region=read_region(row.path.parent / row["region"].replace("\\", "/")) if is_file else None,
    )
