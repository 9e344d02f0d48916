"""The manifest's columns, by the names that users give them."""

import re
from collections.abc import Iterable, Sequence

import sqlalchemy as sa

from histoloop.errors import InvalidInput
from histoloop_server.orchestrator import images, manifest
from histoloop_server.orchestrator.manifest import Row

_OWN = ("slide", "patient", "site", "label")
_SYNONYMS = {"scanner": ("scanner", "scannermodel", "scannername", "scannertype", "scannerid", "scannervendor")}
# Not "none" or "-", which can be findings.
_NOT_GIVEN = ("", "na", "n/a", "#n/a", "nan", "null", "unknown")


def rows_of_images(connection: sa.Connection, project_id: str, image_ids: Sequence[str]) -> list[Row | None]:
    known, rows = images.find(connection, project_id, list(set(image_ids))), manifest.read(connection, project_id)
    return [rows.get(known[each].row_key) if each in known else None for each in image_ids]


def cells(rows: Iterable[Row | None], column: str) -> list[str]:
    """Empty where there is no value. Values that differ only in letter case all get one spelling."""
    wanted = _SYNONYMS.get(_folded(column), (_folded(column),))
    found = [_cell(row, wanted) if row else "" for row in rows]
    spellings = {cell.casefold(): cell for cell in sorted(set(found), reverse=True)} | dict.fromkeys(_NOT_GIVEN, "")
    return [spellings[cell.casefold()] for cell in found]


def chosen(rows: Sequence[Row | None], asked: Sequence[str] | None, usual: Sequence[str]) -> dict[str, list[str]]:
    """The cells of the columns that were asked for, or else of those usual ones that have any."""
    found = {column: cells(rows, column) for column in (usual if asked is None else asked)}
    if asked and (missing := [column for column, own in found.items() if not any(own)]):
        headings = dict.fromkeys([*_OWN, *(heading for row in rows if row for heading in row.columns)])
        filled = ", ".join(heading for heading in headings if any(cells(rows, heading))) or "none"
        raise InvalidInput(f"The manifest has no values in a column {missing[0]!r} for these cases. It has: {filled}.")
    return {column: own for column, own in found.items() if any(own)}


def _cell(row: Row, spellings: Sequence[str]) -> str:
    if spellings[0] in _OWN:
        return str(getattr(row, spellings[0]))
    return next((cell for each in spellings for heading, cell in row.columns.items() if _folded(heading) == each), "")


def _folded(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.casefold())


def joined(cells: Iterable[str]) -> str:
    return "; ".join(sorted(set(cells) - {""}))
