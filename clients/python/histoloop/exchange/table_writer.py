"""Writes a table as Parquet or CSV, whole or not at all."""

import csv
import itertools
import re
from collections.abc import Iterable
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from histoloop.replacing import replacing

# A spreadsheet would run these as formulas. An apostrophe before one keeps it text, and reading removes it.
FORMULA = re.compile(r"'*\s*[=+\-@\t\r]")


def write_table(pages: Iterable[pa.Table], path: Path, kind: str) -> Path:
    """As "csv" or "parquet". There must be at least one page."""
    pages = iter(pages)
    first = next(pages)
    pages = itertools.chain([first], pages)
    with replacing(path) as partial:
        if kind == "parquet":
            with pq.ParquetWriter(partial, first.schema) as writer:
                for page in pages:
                    writer.write_table(page)
        else:
            # Without the byte-order mark, Excel does not read UTF-8.
            with partial.open("w", encoding="utf-8-sig", newline="") as file:
                lines = csv.writer(file)
                lines.writerow(map(_as_text, first.column_names))
                for page in pages:
                    lines.writerows(zip(*map(_cells, page.columns), strict=True))
    return path


def _cells(column: pa.ChunkedArray) -> list[str | None]:
    texts: list[str | None] = column.cast(pa.string()).to_pylist()
    return [text and _as_text(text) for text in texts] if pa.types.is_string(column.type) else texts


def _as_text(text: str) -> str:
    return f"'{text}" if FORMULA.match(text) else text
