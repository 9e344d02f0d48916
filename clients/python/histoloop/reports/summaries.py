"""A prediction's slides and cases, as short tables."""

from collections.abc import Iterator
from pathlib import PurePath
from typing import TYPE_CHECKING

from histoloop.reports.rendering import Section

if TYPE_CHECKING:
    import pyarrow as pa

_MOST_ROWS = 200


def sections(slides: "pa.Table", cases: "pa.Table", warning: str) -> Iterator[Section]:
    about = (
        f"By model {slides['model'][0]}. Shares are of each one's tissue. What is too uncertain, or too unlike the "
        "training cases, counts towards no class."
    )
    yield Section("Slides and cases", 1, [about, *filter(None, [warning])])
    yield _section("Slides", slides, "source")
    yield _section("Cases", cases, "case")


def _section(title: str, table: "pa.Table", name: str) -> Section:
    shares = [*(column for column in table.column_names if column.startswith("share_")), "uncertain", "unusual"]
    words = [column for column in ("split", "label", "predicted") if table[column].null_count < len(table)]
    rows = [
        [
            (PurePath(row[name]).name if name == "source" else row[name])
            + (" (unlike training)" if row["unlike_training"] else ""),
            *(row[column] or "" for column in words),
            "" if row["tissue_mm2"] is None else f"{row['tissue_mm2']:.2f}",
            *(f"{row[column]:.0%}" for column in shares),
        ]
        for row in table.slice(0, _MOST_ROWS).to_pylist()
    ]
    more = [f"These are the first {_MOST_ROWS} of {len(table):,}."] if len(table) > _MOST_ROWS else []
    return Section(title, 2, more, [["", *words, "mm²", *(each.removeprefix("share_") for each in shares)], *rows])
