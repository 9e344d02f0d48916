"""An Excel workbook's sheets, as the text that Excel shows."""

import datetime
import io
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path

from histoloop.errors import InvalidInput

_LARGEST_UNPACKED_BYTES = 256 << 20


def sheets(path: Path, content: bytes) -> Iterator[Iterator[tuple[int, list[str]]]]:
    """For each visible sheet, its rows with their numbers."""
    import openpyxl

    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(member.file_size for member in archive.infolist()) > _LARGEST_UNPACKED_BYTES:
                raise InvalidInput(f"{path} unpacks to more than 256 MiB, the most that is read. Save it as CSV.")
        for sheet in openpyxl.load_workbook(io.BytesIO(content), data_only=True).worksheets:
            if sheet.sheet_state == "visible":
                rows = [[_shown(cell.value, cell.number_format) for cell in row] for row in sheet.rows]
                # A cell that is merged down several rows, such as a patient's, holds for each of them.
                for merged in sheet.merged_cells.ranges:
                    for row in rows[merged.min_row : merged.max_row]:
                        row[merged.min_col - 1] = rows[merged.min_row - 1][merged.min_col - 1]
                yield enumerate(rows, 1)
    except InvalidInput:
        raise
    except Exception as error:
        # openpyxl meets damage with exceptions of every kind.
        raise InvalidInput(f"{path} is not a whole .xlsx workbook ({error}). Save it as .xlsx or CSV.") from error


def _shown(value: object, number_format: str | None) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    # An id such as 007 is stored as 7, with the format "000".
    if isinstance(value, int) and re.fullmatch("0+", number_format or ""):
        return str(value).zfill(len(number_format or ""))
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    return "" if value is None else str(value).strip()
