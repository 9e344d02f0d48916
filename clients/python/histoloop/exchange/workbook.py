"""An Excel workbook's sheets, as the text that Excel shows."""

import datetime
import io
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from histoloop.errors import InvalidInput
from histoloop.exchange.documents import check_table_size

_LARGEST_UNPACKED_BYTES = 256 << 20
_MOST_SPANNED_CELLS = 250_000
_SPAN = re.compile(rb"""[<:](?:mergeCell|hyperlink|comment)\s(?:[^<>]{0,2000}?\s)?ref\s{0,9}=\s{0,9}["']([\w$:]+)""")


def sheets(path: Path, content: bytes) -> Iterator[Iterator[tuple[int, list[str]]]]:
    """For each visible sheet, its rows with their numbers."""
    import openpyxl

    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(member.file_size for member in archive.infolist()) > _LARGEST_UNPACKED_BYTES:
                raise InvalidInput(f"{path} unpacks to more than 256 MiB, the most that is read. Save it as CSV.")
            # openpyxl makes an object for each cell of such a range.
            if sum(_spanned(archive.read(member)) for member in archive.infolist()) > _MOST_SPANNED_CELLS:
                raise InvalidInput(f"{path} merges or links over {_MOST_SPANNED_CELLS:,} cells. Save it as CSV.")
        for sheet in openpyxl.load_workbook(io.BytesIO(content), data_only=True).worksheets:
            if sheet.sheet_state == "visible":
                yield _rows(path, sheet)
    except InvalidInput:
        raise
    except Exception as error:
        # openpyxl meets damage with exceptions of every kind.
        raise InvalidInput(f"{path} is not a whole .xlsx workbook ({error}). Save it as .xlsx or CSV.") from error


def _spanned(xml: bytes) -> int:
    from openpyxl.worksheet.cell_range import CellRange

    sizes = (CellRange(found.decode()).size for found in _SPAN.findall(xml) if b":" in found)
    return sum(size["rows"] * size["columns"] for size in sizes)


def _rows(path: Path, sheet: Any) -> Iterator[tuple[int, list[str]]]:
    rows: dict[int, dict[int, str]] = defaultdict(dict)
    # `sheet.rows` would make every cell up to the last formatted one, which may be a million rows down.
    for (row, column), cell in sheet._cells.items():
        if text := _shown(cell.value, cell.number_format):
            rows[row][column] = text
    # A cell that is merged down several rows, such as a patient's, holds for each of them.
    for merged in sheet.merged_cells.ranges:
        if first := rows.get(merged.min_row, {}).get(merged.min_col):
            for row in range(merged.min_row, merged.max_row + 1):
                rows[row][merged.min_col] = first
    columns = sorted({column for cells in rows.values() for column in cells})
    check_table_size(path, len(rows), len(columns))
    return ((row, [rows[row].get(column, "") for column in columns]) for row in sorted(rows))


def _shown(value: object, number_format: str | None) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    # An id such as 007 is stored as 7, with the format "000".
    if isinstance(value, int) and re.fullmatch("0+", number_format or ""):
        return str(value).zfill(len(number_format or ""))
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    return "" if value is None else str(value).strip()
