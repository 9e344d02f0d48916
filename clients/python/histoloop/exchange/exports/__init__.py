"""Formats that labels, predictions and embeddings are written in. A new one is a module here, and a line below."""

from collections.abc import Callable
from pathlib import Path

from histoloop.errors import InvalidInput
from histoloop.exchange.exports import folders, hdf5, qupath
from histoloop.exchange.results import Results
from histoloop.exchange.table_writer import write_table


def _table(kind: str) -> Callable[[Results, Path], list[Path]]:
    return lambda results, path: [write_table(results.pages(), path, kind)]


# Each with the column that it cannot do without.
FORMATS: dict[str, tuple[Callable[[Results, Path], list[Path]], str]] = {
    "csv": (_table("csv"), "label"),
    "parquet": (_table("parquet"), "id"),
    "geojson": (qupath.write, "label"),
    "folders": (folders.write, "label"),
    "hdf5": (hdf5.write, "embedding"),
}


def export(results: Results, path: Path, kind: str | None) -> list[Path]:
    columns = next(iter(results.pages())).column_names
    possible = [name for name, (_, column) in FORMATS.items() if column in columns]
    kind = kind or {".h5": "hdf5"}.get(path.suffix.lower(), path.suffix.lower()[1:])
    if kind not in possible:
        raise InvalidInput(
            f"{path} cannot be written as {kind or 'no format'}. Give one of the formats {', '.join(possible)}."
        )
    return FORMATS[kind][0](results, path)
