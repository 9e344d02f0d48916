"""A table with a row per patch, together with what exports and maps need to know about its images."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from histoloop.exchange.file_names import unique_stems
from histoloop.pictures import Pictures
from histoloop.records import ImageInfo


@dataclass(frozen=True)
class Results:
    pages: Callable[[], Iterable[pa.Table]]
    images: Sequence[ImageInfo]
    pictures: Pictures
    by_annotator: bool = False

    def by_image(self) -> Iterator[tuple[ImageInfo, str, pa.Table]]:
        """Each image that has rows, a name for its files, and its rows. An image's rows may span adjacent pages."""
        images = {(image.id, image.source): image for image in self.images}
        stems = dict(zip(images, unique_stems([source for _, source in images]), strict=True))
        waiting: dict[tuple[str, str], list[pa.Table]] = defaultdict(list)
        for page in self.pages():
            rows: dict[tuple[str, str], list[int]] = defaultdict(list)
            for row, (patch, source) in enumerate(zip(page["id"].to_pylist(), page["source"].to_pylist(), strict=True)):
                rows[image_id_of(patch), source].append(row)
            for key in [key for key in waiting if key not in rows]:
                yield images[key], stems[key], pa.concat_tables(waiting.pop(key))
            for key, own in rows.items():
                waiting[key].append(page.take(own))
        for key, parts in waiting.items():
            yield images[key], stems[key], pa.concat_tables(parts)


def image_id_of(patch_id: str) -> str:
    return patch_id.partition("-")[0]


def rectangles_of(patch_ids: Sequence[str]) -> NDArray[np.int64]:
    """(patches, 4): x, y, width and height."""
    return np.array([patch_id.split("-")[1:] for patch_id in patch_ids], np.int64).reshape(-1, 4)
