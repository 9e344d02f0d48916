"""A project's patches, in an order that depends only on their content."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import sqlalchemy as sa
from numpy.typing import NDArray

from histoloop_server.arrays import Integers, Mask
from histoloop_server.orchestrator import labels
from histoloop_server.orchestrator.cases import HELD_OUT, Cases, Split
from histoloop_server.orchestrator.database import schema
from histoloop_server.orchestrator.loop.sampling import equally_of
from histoloop_server.orchestrator.patch_id import PatchId, image_keys_of, keys_of, patch_keys
from histoloop_server.orchestrator.patch_table import PART_COLUMNS, PatchTable
from histoloop_server.orchestrator.projects import Project

_BANK_ROWS = 16_384


@dataclass(frozen=True, eq=False)
class Pool:
    """Rows are sorted by `keys`, a hash of the patch's id.

    So no pick or draw depends on file names, on the order of adding or on sharding, and the first rows
    are a uniform sample.

    Attributes:
        flags: (rows, 4): pen, blur, fold and glass. None is raised within a region that the user gave.
    """

    version: int
    table: PatchTable
    keys: NDArray[np.uint64]
    flags: Mask
    _slide_of_part: Integers

    @classmethod
    def load(cls, connection: sa.Connection, project: Project) -> "Pool":
        images, parts = schema.images, schema.parts
        joined = images.join(parts, (parts.c.image_id == images.c.id) & (parts.c.cut_id == images.c.cut_id))
        query = sa.select(
            *PART_COLUMNS, images.c.source, images.c.is_tile, images.c.region_key, images.c.retired
        ).select_from(joined)
        found = connection.execute(query.where(images.c.project_id == project.id)).all()
        table = PatchTable.from_parts(found)
        image_keys = image_keys_of(table.image_ids)
        keys = patch_keys(image_keys[table.parts], table.rectangles)
        order = np.argsort(keys)
        if any(retired := [part.retired for part in found]):
            answered = keys_of(list(labels.read(connection, project.id).agreed))
            order = order[~np.array(retired)[table.parts[order]] | np.isin(keys[order], answered)]
        table = table[order]
        is_checked = np.array([project.quality_control and not part.region_key for part in found], bool)
        flags = (table.quality > 127) & is_checked[table.parts, None]
        slides = np.where([part.is_tile for part in found], 0, image_keys)
        return cls(project.pool_version, table, keys[order], flags, slides)

    def of_parts(self, is_kept: Mask) -> "Pool":
        rows = np.flatnonzero(is_kept[self.table.parts])
        return replace(self, table=self.table[rows], keys=self.keys[rows], flags=self.flags[rows])

    @cached_property
    def image_ids(self) -> list[str]:
        return sorted({self.table.image_ids[part] for part in np.flatnonzero(np.bincount(self.table.parts)).tolist()})

    def __len__(self) -> int:
        return len(self.table)

    def rows(self, patches: Sequence[PatchId]) -> Integers:
        """−1 for a patch that is not in the pool."""
        if not (len(self) and patches):
            return np.full(len(patches), -1)
        rows, rectangles = self.rows_of_keys(keys_of(patches)), np.array([patch[1:] for patch in patches])
        return np.where((self.table.rectangles[rows] == rectangles).all(axis=1), rows, -1)

    def rows_of_keys(self, keys: NDArray[np.uint64]) -> Integers:
        rows = np.minimum(np.searchsorted(self.keys, keys), len(self) - 1)
        return np.where(self.keys[rows] == keys, rows, -1)

    @cached_property
    def bank(self) -> Integers:
        """The rows that the space is fitted to: equally many from each slide, as far as each has them.

        Tiles count as one slide.
        """
        slides = np.unique(self._slide_of_part, return_inverse=True)[1][self.table.parts]
        return equally_of(slides, _BANK_ROWS)

    def in_reading_order(self, image_id: str) -> Integers:
        """The rows of one image, or with no id of all, by source and then from the top left."""
        rows = self._reading_order
        return rows[(np.array(self.table.image_ids, object) == image_id)[self.table.parts[rows]]] if image_id else rows

    @cached_property
    def _reading_order(self) -> Integers:
        sources = np.unique(np.array(self.table.sources, object), return_inverse=True)[1]
        return np.lexsort((*self.table.rectangles[:, :2].T, sources[self.table.parts]))

    @cached_property
    def bank_id(self) -> str:
        content = self.keys[self.bank].tobytes() + self.table.rectangles[self.bank].tobytes()
        return hashlib.sha256(content).hexdigest()[:32]


class Pools(dict[Split, Pool]):
    """The patches of each split, and the `whole` of them. Only those for training are ever given to a fit."""

    def __init__(self, connection: sa.Connection, project: Project) -> None:
        self.whole, self.cases = Pool.load(connection, project), Cases(connection, project.id)
        splits = np.array([self.cases.split(image_id) for image_id in self.whole.table.image_ids], str)
        super().__init__({split: self.whole.of_parts(splits == split) for split in HELD_OUT})
        self["training"] = self.whole.of_parts(splits == "training") if self.cases.splits else self.whole
