"""A row for each nucleus. People's have their field's `state`, and a field without nuclei has a row without a place."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from histoloop.exchange.nuclei.sheets import Export
from histoloop.exchange.table_writer import write_table


def write_parquet(export: Export, path: Path) -> list[Path]:
    return [write_table(_pages(export), path, "parquet")]


def write_csv(export: Export, path: Path) -> list[Path]:
    return [write_table(map(_with_outlines_as_text, _pages(export)), path, "csv")]


def _pages(export: Export) -> Iterator[pa.Table]:
    if not export.fields:
        yield export.schema.empty_table()
        yield from (page for sheet in export.sheets for page in sheet.pages)
        return
    for sheet in export.sheets:
        pages = []
        for (field_id, state), page in zip(sheet.states.items(), sheet.pages, strict=True):
            blank = {"source": sheet.image.source, "outline": [], "field": field_id}
            rows = page if len(page) else pa.Table.from_pylist([blank], export.schema)
            pages.append(rows.append_column("state", pa.repeat(state, len(rows))))
        yield pa.concat_tables(pages)


def _with_outlines_as_text(page: pa.Table) -> pa.Table:
    """In brackets, since a spreadsheet would take a leading minus for a formula."""
    listed = pc.binary_join(page["outline"].cast(pa.list_(pa.string())), " ")
    texts = pc.if_else(pc.equal(listed, ""), "", pc.binary_join_element_wise("[", listed, "]", ""))
    return page.set_column(page.column_names.index("outline"), "outline", texts)
