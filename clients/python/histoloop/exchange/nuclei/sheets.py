"""What is to be written, image by image, whether a detector found it or people marked it."""

import itertools
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from histoloop.cells.field import Field
from histoloop.errors import InputWarning, InvalidInput
from histoloop.exchange.exports.targets import not_one_image
from histoloop.exchange.manifest import some_of
from histoloop.exchange.results import Results, image_id_of, split_by_image
from histoloop.pictures import Pictures
from histoloop.records import ImageInfo

_MOST_ROWS = 20_000
_NUMBER, _TEXT = pa.float32(), pa.string()
_MARKED = pa.schema(
    {"source": _TEXT, "x": _NUMBER, "y": _NUMBER, "label": _TEXT, "confidence": _NUMBER}
    | {"outline": pa.list_(_NUMBER), "field": _TEXT}
)


@dataclass(frozen=True)
class Sheet:
    """One image's nuclei.

    Attributes:
        pages: A detector's can be gone through once. People's are a table for each of `states`, in its order.
        states: By field id. Empty for a detector's.
    """

    image: ImageInfo
    stem: str
    pages: Iterable[pa.Table]
    states: Mapping[str, str]


@dataclass(frozen=True)
class Export:
    """`fields` counts people's, and is 0 for a detector's nuclei."""

    sheets: Iterable[Sheet]
    results: Results
    schema: pa.Schema
    fields: int

    def targets(self, path: Path, suffix: str) -> Iterator[tuple[Sheet, Path]]:
        is_file = is_one_file(path, suffix, len(self.results.named()))
        return ((sheet, path if is_file else path / f"{sheet.stem}{suffix}") for sheet in self.sheets)


def is_one_file(path: Path, suffix: str, images: int) -> bool:
    """Otherwise it is a folder."""
    if path.suffix.lower() == suffix and images != 1:
        raise not_one_image(path, several=images > 1)
    return path.suffix.lower() == suffix


def of_detections(results: Results) -> Export:
    pages = iter(results.pages())
    first = next(pages, _MARKED.empty_table())

    def sheets() -> Iterator[Sheet]:
        named = results.named()
        parts = (part for page in itertools.chain([first], pages) for part in split_by_image(page).items())
        for key, own in itertools.groupby(parts, lambda part: part[0]):
            short = (rows.slice(start, _MOST_ROWS) for _, rows in own for start in range(0, len(rows), _MOST_ROWS))
            yield Sheet(*named.pop(key), short, {})
        yield from (Sheet(image, stem, (), {}) for image, stem in named.values())

    return Export(sheets(), results, first.schema, 0)


def of_fields(fields: Iterable[Field], images: Sequence[ImageInfo], pictures: Pictures) -> Export:
    pool, gone = {image.id: image for image in images}, dict[str, None]()
    found: dict[str, tuple[list[pa.Table], dict[str, str]]] = {}
    for field in fields:
        if image_id_of(field.id) in pool:
            tables, states = found.setdefault(image_id_of(field.id), ([], {}))
            tables.append(_table(field))
            states[field.id] = field.state
        else:
            gone[field.source] = None
    if gone:
        warnings.warn(
            f"The fields of {some_of(list(gone))} were left out, as they have left the pool. Add them again.",
            InputWarning,
            stacklevel=4,
        )
    if not found:
        raise InvalidInput("No field is complete, so nothing was written. Complete some, or export with drafts=True.")
    results = Results(list, [pool[image_id] for image_id in found], pictures)
    sheets = [Sheet(image, stem, *found[image.id]) for image, stem in results.named().values()]
    return Export(sheets, results, _MARKED, sum(len(sheet.states) for sheet in sheets))


def _table(field: Field) -> pa.Table:
    columns = {name: [getattr(each, name) for each in field.nuclei] for name in ("x", "y", "label", "confidence")}
    columns["outline"] = [list(itertools.chain.from_iterable(each.outline)) for each in field.nuclei]
    columns |= {"source": [field.source] * len(field.nuclei), "field": [field.id] * len(field.nuclei)}
    return pa.table(columns, _MARKED)
