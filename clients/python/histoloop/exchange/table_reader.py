"""Reads a table as people save it. Every cell stays text, so an id keeps its leading zeros."""

import csv
import io
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from histoloop.errors import InvalidInput
from histoloop.exchange.table_writer import FORMULA

LARGEST_FILE_BYTES = 1 << 30
_SEPARATORS = ",;\t|"
_MOST_TITLE_ROWS = 50
_NUMBER = re.compile(r"[+-]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][+-]?[0-9]{1,2})?")
_THOUSANDS_OR_DECIMALS = re.compile(r"[1-9][0-9]{0,2}[.,][0-9]{3}")

Lines = Iterator[tuple[int, list[str]]]


@dataclass(frozen=True)
class Row:
    """`cells` is keyed by our name for a known column, and by its own heading for any other."""

    path: Path
    line: int
    cells: Mapping[str, str]

    def __getitem__(self, column: str) -> str:
        return self.cells.get(column, "")

    def number(self, column: str) -> float:
        text = self[column]
        if _THOUSANDS_OR_DECIMALS.fullmatch(text):
            raise self.error(
                f"{column} is {text!r}, in which the mark may set off thousands or decimals. Write it plainly."
            )
        if not _NUMBER.fullmatch(text):
            raise self.error(f"{column} is {text!r}. Write a plain number.")
        return float(text.replace(",", "."))

    def error(self, problem: str) -> InvalidInput:
        return InvalidInput(f"{self.path}, line {self.line}: {problem}")


def read_bytes(path: Path) -> bytes:
    try:
        if path.stat().st_size > LARGEST_FILE_BYTES:
            raise InvalidInput(f"{path} is larger than 1 GiB, the most that is read. Split it.")
        return path.read_bytes()
    except OSError as error:
        raise InvalidInput(f"{path} cannot be read ({error.strerror}). Check the path.") from error


def read_table(path: Path, columns: Mapping[str, Collection[str]], required: Collection[str]) -> list[Row]:
    """`columns` gives the other headings that each of our columns may have, in lower case without punctuation."""
    ours = {spelling: name for name, others in columns.items() for spelling in (_folded(name), *others)}
    for lines in _readings(path):
        for line, cells in lines:
            headings = _headings(cells, ours)
            if set(required) <= set(headings) and (any(cells[1:]) or len(required) == 1):
                if twice := sorted({heading for heading in headings if heading and headings.count(heading) > 1}):
                    raise Row(path, line, {}).error(f"two columns are headed {twice[0]!r}. Rename or remove one.")
                return [_row(path, *found, headings) for found in lines if any(found[1]) and found[1] != cells]
            if line > _MOST_TITLE_ROWS:
                break
    raise InvalidInput(
        f"{path} has no row of headings with {' and '.join(map(repr, required))}. Add one above the data."
    )


def _headings(cells: Sequence[str], ours: Mapping[str, str]) -> list[str]:
    # Where a column has our own name, one that merely could mean the same keeps its heading.
    exact = {ours[folded] for folded in map(_folded, cells) if folded in ours and folded == _folded(ours[folded])}
    names = [ours.get(_folded(cell), cell) for cell in cells]
    return [
        cell if name in exact and _folded(cell) != _folded(name) else name
        for cell, name in zip(cells, names, strict=True)
    ]


def _row(path: Path, line: int, cells: Sequence[str], headings: Sequence[str]) -> Row:
    row = Row(path, line, {heading: cell for heading, cell in zip(headings, cells, strict=False) if heading})
    if any(cells[len(headings) :]):
        raise row.error("it has more cells than there are headings. Put quotes round a cell that holds the separator.")
    return row


def _readings(path: Path) -> Iterator[Lines]:
    """Each way to cut the file into rows. The right one is the one that has our headings."""
    content = read_bytes(path)
    if path.suffix.lower() == ".parquet":
        yield _parquet(path, content)
        return
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InvalidInput(f'{path} is not UTF-8 text (byte {error.start}). Save it as "CSV UTF-8".') from error
    for separator in _SEPARATORS:
        yield _separated(path, text, separator)


def _separated(path: Path, text: str, separator: str) -> Lines:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            stripped = [cell.strip() for cell in cells]
            yield (
                reader.line_num,
                [cell[1:] if cell[:1] == "'" and FORMULA.match(cell) else cell for cell in stripped],
            )
    except csv.Error as error:
        raise InvalidInput(f"{path}, line {reader.line_num}: {error}. Check for an unclosed quotation mark.") from error


def _parquet(path: Path, content: bytes) -> Lines:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        table = pq.ParquetFile(pa.BufferReader(content)).read()
    except (pa.ArrowException, OSError) as error:
        raise InvalidInput(f"{path} is not a whole Parquet file ({error}). Save it again.") from error
    yield 0, table.column_names
    for line, values in enumerate(zip(*table.to_pydict().values(), strict=True), 1):
        yield line, ["" if value is None else str(value) for value in values]


def _folded(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.lower().replace("µ", "u").replace("μ", "u"))
