"""Reads a table as people save it. Every cell stays text, so an id keeps its leading zeros."""

import csv
import io
import itertools
import math
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from histoloop.errors import InvalidInput
from histoloop.exchange.documents import check_table_size, read_bytes
from histoloop.exchange.table_writer import FORMULA

SUFFIXES = (".csv", ".tsv", ".txt", ".parquet", ".xlsx", ".xlsm", ".xls", ".ods")
SLIDE_HEADINGS = (
    "source",
    "file",
    "filename",
    "filepath",
    "path",
    "slidename",
    "slideid",
    "image",
    "imagename",
    "imageid",
    "wsi",
)
_SEPARATORS = ",;\t|"
_MOST_TITLE_ROWS = 50
_LONGEST_PROBLEM = 600
_NUMBER = re.compile(r"[+-]?([0-9]{1,100}([.,][0-9]*)?|[.,][0-9]+)([eE][+-]?[0-9]{1,2})?")
_UNIT = re.compile(r"([uµμ]m(/px|/pixel)?|px)$", re.IGNORECASE)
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

    def number(self, column: str, *, small: bool = False) -> float:
        """With `small` it is known to have no thousands set off, so a mark in it can only be a decimal one."""
        text = _UNIT.sub("", self[column]).rstrip()
        if not small and _THOUSANDS_OR_DECIMALS.fullmatch(text):
            raise self.error(f"{column} is {text!r}, whose mark may set off thousands or decimals. Write it plainly.")
        if not _NUMBER.fullmatch(text):
            raise self.error(f"{column} is {self[column]!r}. Write a plain number.")
        return float(text.replace(",", "."))

    def error(self, problem: str) -> InvalidInput:
        if len(problem) > _LONGEST_PROBLEM:
            problem = f"{problem[: _LONGEST_PROBLEM // 2]}…{problem[-_LONGEST_PROBLEM // 2 :]}"
        return InvalidInput(f"{self.path}, line {self.line}: {problem}")


def has_decimals(rows: Iterable[Row], columns: Collection[str]) -> bool:
    """Whether every mark in these columns is shown to be a decimal one, by a number that has it in no other sense."""
    doubtful, plain = set[str](), set[str]()
    for text in (_UNIT.sub("", row[column]) for row in rows for column in columns):
        (doubtful if _THOUSANDS_OR_DECIMALS.fullmatch(text) else plain).update(set(text) & set(".,"))
    return doubtful <= plain


def read_table(path: Path, columns: Mapping[str, Collection[str]], required: Collection[str]) -> list[Row]:
    """`columns` gives the other headings that each of our columns may have, in lower case without punctuation."""
    ours = {spelling: name for name, others in columns.items() for spelling in (_folded(name), *others)}
    best: tuple[tuple[int, int], int, list[str], Lines] | None = None
    fewest_missing = list(required)
    for lines in _readings(path):
        top: list[tuple[int, list[str]]] = []
        problem = _fill(top, lines)
        for position, (line, cells) in enumerate(top):
            headings = _headings(cells, ours)
            # A title may hold one of our words too, but the headings hold more.
            fit = len(set(headings) & set(columns)), sum(map(bool, cells))
            missing = [name for name in required if name not in headings]
            fewest_missing = min(fewest_missing, missing, key=len)
            if not missing and (best is None or fit > best[0]):
                best = fit, line, cells, _rest(top[position + 1 :], problem, lines)
    if best is None and len(fewest_missing) < len(required):
        raise InvalidInput(
            f"{path} has no column headed {' or '.join(map(repr, fewest_missing))}. Add one, or rename yours."
        )
    if best is None:
        raise InvalidInput(
            f"{path} has no row of headings with {' and '.join(map(repr, required))}. Add one above the data."
        )
    _, line, cells, lines = best
    headings = _headings(cells, ours)
    if twice := sorted(heading for heading, count in Counter(headings).items() if heading and count > 1):
        raise Row(path, line, {}).error(f"two columns are headed {twice[0]!r}. Rename or remove one.")
    filled = [found for found in lines if any(found[1]) and found[1] != cells]
    named = {heading: position for position, heading in enumerate(headings) if heading}
    check_table_size(path, len(filled), len(named))
    return [_row(path, *found, named, len(headings)) for found in filled]


def _fill(top: list[tuple[int, list[str]]], lines: Lines) -> InvalidInput | None:
    """An error matters only if this turns out to be the right way to read the file."""
    try:
        top.extend(itertools.islice(lines, _MOST_TITLE_ROWS))
    except InvalidInput as error:
        return error
    return None


def _rest(top: Sequence[tuple[int, list[str]]], problem: InvalidInput | None, lines: Lines) -> Lines:
    if problem:
        raise problem
    yield from itertools.chain(top, lines)


def _headings(cells: Sequence[str], ours: Mapping[str, str]) -> list[str]:
    """Of several columns that could be one of ours, the likeliest is taken, and the others keep their headings."""
    folded = [_folded(cell) for cell in cells]
    taken: dict[str, str] = {}
    for spelling, name in ours.items():
        if spelling in folded:
            taken.setdefault(name, spelling)
    return [ours[key] if key in taken.values() else cell for cell, key in zip(cells, folded, strict=True)]


def _row(path: Path, line: int, cells: Sequence[str], positions: Mapping[str, int], width: int) -> Row:
    row = Row(path, line, {heading: cells[at] if at < len(cells) else "" for heading, at in positions.items()})
    if any(cells[width:]):
        raise row.error("it has more cells than there are headings. Put quotes round a cell that holds the separator.")
    return row


def _readings(path: Path) -> Iterator[Lines]:
    """Each way to cut the file into rows. The right one is the one that has our headings."""
    content = read_bytes(path)
    if path.suffix.lower() == ".parquet":
        yield _parquet(path, content)
        return
    if content.startswith(b"PK\3\4") or path.suffix.lower() in (".xls", ".ods"):
        from histoloop.exchange.workbook import sheets

        yield from sheets(path, content)
        return
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InvalidInput(f'{path} is not UTF-8 text (byte {error.start}). Save it as "CSV UTF-8".') from error
    for separator in _SEPARATORS:
        yield _separated(path, text, separator)


def _separated(path: Path, text: str, separator: str) -> Lines:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=True)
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
        file = pq.ParquetFile(pa.BufferReader(content))
        check_table_size(path, file.metadata.num_rows, file.metadata.num_columns)
        table = file.read()
        headings, columns = table.column_names, [[*map(_as_text, column.to_pylist())] for column in table.columns]
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        raise InvalidInput(f"{path} is not a whole Parquet file ({error!s:.300}). Save it again.") from error
    yield 0, headings
    yield from enumerate(map(list, zip(*columns, strict=True)), 1)


def _as_text(value: object) -> str:
    # pandas keeps whole numbers as floats once one of them is missing.
    if isinstance(value, float) and (value.is_integer() or math.isnan(value)):
        return "" if math.isnan(value) else str(int(value))
    if isinstance(value, bytes):
        value = value.decode(errors="backslashreplace")
    return "" if value is None else str(value).strip()


def _folded(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.lower().replace("µ", "u").replace("μ", "u"))
