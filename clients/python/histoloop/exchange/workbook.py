"""An Excel workbook's sheets, as the text that Excel shows."""

import datetime
import io
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path

from histoloop.errors import InvalidInput
from histoloop.exchange.documents import LARGEST_FILE_BYTES


def sheets(path: Path, content: bytes) -> Iterator[Iterator[tuple[int, list[str]]]]:
    """For each visible sheet, its rows with their numbers."""
    import openpyxl

    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(member.file_size for member in archive.infolist()) > LARGEST_FILE_BYTES:
                raise InvalidInput(f"{path} unpacks to more than 1 GiB, the most that is read. Split it.")
        for sheet in openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True).worksheets:
            if sheet.sheet_state == "visible":
                # The size that a sheet states is often wrong.
                sheet.reset_dimensions()
                yield enumerate([[_shown(cell.value, cell.number_format) for cell in row] for row in sheet.rows], 1)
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
