"""A table with a row per patch or nucleus, together with what exports and maps need to know about its images."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from histoloop.exchange.file_names import unique_stems
from histoloop.pictures import Pictures
from histoloop.records import ImageInfo

# An image's id and its source, since copies of a file share an id.
Key = tuple[str, str]


@dataclass(frozen=True)
class Results:
    pages: Callable[[], Iterable[pa.Table]]
    images: Sequence[ImageInfo]
    pictures: Pictures
    by_annotator: bool = False

    def by_image(self) -> Iterator[tuple[ImageInfo, str, pa.Table]]:
        """Each image that has rows, a name for its files, and its rows. An image's rows may span adjacent pages."""
        named = self.named()
        waiting: dict[Key, list[pa.Table]] = defaultdict(list)
        for rows in map(split_by_image, self.pages()):
            for key in [key for key in waiting if key not in rows]:
                yield *named[key], pa.concat_tables(waiting.pop(key))
            for key, own in rows.items():
                waiting[key].append(own)
        for key, parts in waiting.items():
            yield *named[key], pa.concat_tables(parts)

    def named(self) -> dict[Key, tuple[ImageInfo, str]]:
        """Each image, with a name for its files."""
        images = {(image.id, image.source): image for image in self.images}
        stems = unique_stems([source for _, source in images])
        return {key: (image, stem) for (key, image), stem in zip(images.items(), stems, strict=True)}


def split_by_image(page: pa.Table) -> dict[Key, pa.Table]:
    """In the order of their first rows. A patch is named by its `id`, and a nucleus lies in a `field`."""
    patches = page["id" if "id" in page.column_names else "field"]
    images = pc.list_element(pc.split_pattern(patches, "-", max_splits=1), 0)
    keys = pa.table({"image": images, "source": page["source"], "row": np.arange(len(page))})
    groups = keys.group_by(["image", "source"], use_threads=False).aggregate([("row", "list"), ("row", "min")])
    columns = groups.sort_by("row_min").select(["image", "source", "row_list"]).columns
    return {
        (image.as_py(), source.as_py()): page.take(rows.values) for image, source, rows in zip(*columns, strict=True)
    }


def image_id_of(patch_id: str) -> str:
    return patch_id.partition("-")[0]


def rectangles_of(patch_ids: Sequence[str]) -> NDArray[np.int64]:
    """(patches, 4): x, y, width and height."""
    return np.array([patch_id.split("-")[1:] for patch_id in patch_ids], np.int64).reshape(-1, 4)
