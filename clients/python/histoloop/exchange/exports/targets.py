"""Where a format that has a file for each image puts them."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa

from histoloop.errors import InvalidInput
from histoloop.exchange.results import Results
from histoloop.records import ImageInfo


def file_for_each(results: Results, path: Path, suffix: str) -> Iterator[tuple[ImageInfo, Path, pa.Table]]:
    """`path` is a folder, unless it ends in the suffix; then there must be only one image."""
    groups = results.by_image()
    if path.suffix.lower() != suffix:
        path.mkdir(parents=True, exist_ok=True)
        yield from ((image, path / f"{stem}{suffix}", rows) for image, stem, rows in groups)
        return
    first = next(groups, None)
    if first is None or next(groups, None):
        raise not_one_image(path, several=bool(first))
    yield first[0], path, first[2]


def not_one_image(path: Path, several: bool) -> InvalidInput:
    return InvalidInput(
        f"{path} is one file, and there are rows for {'several images' if several else 'none'}. Name a folder."
    )
