"""Reads a table of cell counts: a row per patient."""

import re
from collections.abc import Collection
from pathlib import Path

import pyarrow as pa

from histoloop.cells.counts import CLASSES, MOST_CELLS, OLDEST_YEARS
from histoloop.errors import InvalidInput
from histoloop.exchange.table_reader import Row, read_table

_CLASS_WORDS = {"normal": ("yin",), "suspect": ("yinyang", "suspicious", "suspected"), "abnormal": ("yang",)}
_COLUMNS = {
    "patient": [
        whose + end
        for whose in ("patient", "case", "subject", "sample", "specimen", "slide")
        for end in ("id", "", "no", "nr", "number", "code")
    ]
    + ["id"],
    "age": [who + "age" + unit for who in ("", "patient") for unit in ("", "years", "inyears", "yrs", "yr", "y")],
    **{
        name: [
            form.format(word)
            for word in (name, *words)
            for form in ("{}", "{}cells", "{}count", "{}cellcount", "{}n", "n{}")
        ]
        for name, words in _CLASS_WORDS.items()
    },
    # Not "result", under which screening writes a model's own calls.
    "label": ("diagnosis", "groundtruth", "truth", "class"),
}
_NO_AGE = ("", "-", "?", "na", "n/a", "nan", "none", "null", "unknown", "#n/a")
_SUMMARY = re.compile(r"((grand |sub)?totals?|sum|mean|average):?", re.IGNORECASE)
_THOUSANDS = re.compile(r"[1-9][0-9]{0,2}([\s.,'\u2019])[0-9]{3}(\1[0-9]{3})*")
_WHOLE_EITHER_WAY = re.compile(r"[0-9]+[.,]000")


def read_counts(path: Path, *, label: str | None = None) -> pa.Table:
    """`label` is the diagnosis of every patient, for a file that has no column of them. Other columns stay text."""
    path = Path(path)
    rows = [row for row in read_table(path, _COLUMNS, ["patient", *CLASSES]) if not _SUMMARY.fullmatch(row["patient"])]
    if not rows:
        raise InvalidInput(f"{path} has no row under its headings. List the patients in it.")
    marks = _thousands_marks(rows)
    columns = {
        "patient": pa.array(map(_patient, rows), pa.string()),
        "age": pa.array(map(_age, rows), pa.float64()),
        **{name: pa.array([_count(row, name, marks) for row in rows], pa.int64()) for name in CLASSES},
    }
    if label is not None or "label" in rows[0].cells:
        columns["label"] = pa.array([_label(row, label) for row in rows], pa.string())
    others = {heading: [row[heading] for row in rows] for heading in rows[0].cells if heading not in _COLUMNS}
    return pa.table(columns | others)


def _patient(row: Row) -> str:
    if not row["patient"]:
        raise row.error("it names no patient. Fill that in, or remove the row.")
    return row["patient"]


def _age(row: Row) -> float | None:
    if row["age"].lower() in _NO_AGE:
        return None
    age = row.number("age", small=True)
    if not 0 <= age <= OLDEST_YEARS:
        raise row.error(f"age is {row['age']}. Give years, up to {OLDEST_YEARS}, or leave it empty.")
    return age


def _thousands_marks(rows: Collection[Row]) -> set[str]:
    """A count is whole, so 9,897 shows that the comma sets off thousands. 9,000 alone might be nine."""
    texts = (row[name] for row in rows for name in CLASSES if not _WHOLE_EITHER_WAY.fullmatch(row[name]))
    return {found[1] for found in map(_THOUSANDS.fullmatch, texts) if found}


def _count(row: Row, name: str, marks: Collection[str]) -> int:
    if not row[name]:
        raise row.error(f"the count of {name} cells is empty. Write 0 if there are none, or remove the row.")
    found = _THOUSANDS.fullmatch(row[name])
    count = float(row[name].replace(found[1], "")) if found and found[1] in marks else row.number(name)
    if not (0 <= count <= MOST_CELLS and count.is_integer()):
        raise row.error(f"{name} is {row[name]}. Give the number of cells: a whole number, 0 or more.")
    return int(count)


def _label(row: Row, given: str | None) -> str | None:
    if given and row["label"] and row["label"].casefold() != given.casefold():
        raise row.error(f"its diagnosis is {row['label']!r}, but {given!r} was given for the whole file. Give none.")
    return given or row["label"] or None
