"""The table of each patient's cell counts, and the seven features of Li et al. 2023 that follow from it.

Its columns are `patient`, `age` (in years, null if unknown), `normal`, `suspect`, `abnormal` and, for fitting, `label`.
"""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from histoloop.errors import InvalidInput

Floats = NDArray[np.floating[Any]]

CLASSES = ("normal", "suspect", "abnormal")
FEATURES = ("age", *CLASSES, "share abnormal", "suspect or abnormal", "share suspect or abnormal")
AGE = FEATURES.index("age")
OLDEST_YEARS = 120
MOST_CELLS = 10**9
# The published counts stop here, and a model must not take a well-filled slide for a worse one.
CAP_CELLS = 10_000


def checked_counts(table: pa.Table) -> pa.Table:
    """With our columns in their proper types. An absent `age` is added as unknown; other columns pass through."""
    try:
        table = table if isinstance(table, pa.Table) else pa.table(table)
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise InvalidInput(
            f"The counts are a {type(table).__name__} that makes no table ({error}). Give a pyarrow.Table."
        ) from error
    names = table.column_names
    if missing := [name for name in ("patient", *CLASSES) if name not in names]:
        raise InvalidInput(
            f"The counts have no column {', '.join(map(repr, missing))}, only {', '.join(map(repr, names))}. "
            "Rename or add columns, so that there are patient, normal, suspect and abnormal."
        )
    if twice := [name for name in names if names.count(name) > 1]:
        raise InvalidInput(f"The counts have two columns {twice[0]!r}. Rename or remove one.")
    if "age" not in names:
        table = table.append_column("age", pa.nulls(len(table), pa.float64()))
    patients = _texts(table, "patient")
    if None in patients:
        raise InvalidInput(f"Row {patients.index(None) + 1} of the counts names no patient. Fill that in.")
    columns = {"patient": pa.array(patients, pa.string())}
    ages = _numbers(table, "age")
    _refuse(table, "age", (ages < 0) | (ages > OLDEST_YEARS), f"Give years, up to {OLDEST_YEARS}, or null if unknown.")
    columns["age"] = pa.array(ages, mask=np.isnan(ages))
    for name in CLASSES:
        counts = _numbers(table, name)
        is_count = (counts >= 0) & (counts <= MOST_CELLS) & (counts == np.round(counts))
        _refuse(table, name, ~is_count, "Give the number of cells: a whole number, 0 or more.")
        columns[name] = pa.array(counts.astype(np.int64))
    if "label" in names:
        columns["label"] = pa.array(_texts(table, "label"), pa.string())
    for name, column in columns.items():
        table = table.set_column(table.column_names.index(name), name, column)
    return table


def cell_totals(counts: pa.Table) -> NDArray[np.int64]:
    """Of a checked table."""
    return np.asarray(sum(counts[name].to_numpy() for name in CLASSES), np.int64)


def is_partial(counts: pa.Table) -> NDArray[np.bool_]:
    """The rows that a column `unread` says lack the cells of some slide."""
    cells = counts["unread"].to_pylist() if "unread" in counts.column_names else [0] * len(counts)
    return np.array([bool(str(cell or 0).strip("0. ")) for cell in cells], bool)


def features_of(counts: pa.Table) -> Floats:
    """(patients, 7) in the order of FEATURES, of a checked table. An unknown age is NaN, and nothing else is."""
    totals = np.maximum(cell_totals(counts), 1)
    normal, suspect, abnormal = (counts[name].to_numpy() for name in CLASSES)
    scale = np.minimum(CAP_CELLS / totals, 1)
    flagged = suspect + abnormal
    scaled = [normal * scale, suspect * scale, abnormal * scale]
    return np.column_stack([counts["age"].to_numpy(), *scaled, abnormal / totals, flagged * scale, flagged / totals])


def _texts(table: pa.Table, name: str) -> list[str | None]:
    texts = _cast(table, name, pa.string(), "text").to_pylist()
    is_absent = table[name].is_null(nan_is_null=True).to_pylist()
    return [None if absent else (text or "").strip() or None for text, absent in zip(texts, is_absent, strict=True)]


def _numbers(table: pa.Table, name: str) -> Floats:
    return np.asarray(_cast(table, name, pa.float64(), "numbers").to_numpy())


def _cast(table: pa.Table, name: str, kind: pa.DataType, wanted: str) -> pa.ChunkedArray:
    try:
        return table[name].cast(kind)
    except pa.ArrowException as error:
        raise InvalidInput(f"The column {name!r} of the counts is not {wanted} ({error}). Convert it.") from error


def _refuse(table: pa.Table, name: str, is_wrong: NDArray[np.bool_], way_out: str) -> None:
    if is_wrong.any():
        row = int(is_wrong.argmax())
        value = table[name][row].as_py()
        raise InvalidInput(
            f"Row {row + 1} of the counts (patient {table['patient'][row]}): {name} is "
            f"{'empty' if value is None else value}. {way_out}"
        )
