"""A project's patches, in an order that depends only on their content."""

import hashlib
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import sqlalchemy as sa

from histoloop_server.arrays import Integers, Mask
from histoloop_server.orchestrator import labels
from histoloop_server.orchestrator.database import schema
from histoloop_server.orchestrator.loop.sampling import equally_of
from histoloop_server.orchestrator.patch_id import PatchId, image_keys_of, keys_of, patch_keys
from histoloop_server.orchestrator.patch_table import PART_COLUMNS, PatchTable
from histoloop_server.orchestrator.projects import Project

_BANK_ROWS = 16_384


class Pool:
    """Rows are sorted by a hash of the patch's id.

    So no pick or draw depends on file names, on the order of adding or on sharding, and the first rows
    are a uniform sample.

    Attributes:
        flags: (rows, 4): pen, blur, fold and glass. None is raised within a region that the user gave.
    """

    def __init__(self, connection: sa.Connection, project: Project) -> None:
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
        self.version = project.pool_version
        self.table = table[order]
        self._keys = keys[order]
        is_checked = np.array([project.quality_control and not part.region_key for part in found], bool)
        self.flags: Mask = (self.table.quality > 127) & is_checked[self.table.parts, None]
        self._slide_of_part = np.where([part.is_tile for part in found], 0, image_keys)

    def __len__(self) -> int:
        return len(self.table)

    def rows(self, patches: Sequence[PatchId]) -> Integers:
        """−1 for a patch that is not in the pool."""
        if not (len(self) and patches):
            return np.full(len(patches), -1)
        rectangles = np.array([patch[1:] for patch in patches])
        keys = keys_of(patches)
        rows = np.minimum(np.searchsorted(self._keys, keys), len(self) - 1)
        return np.where((self._keys[rows] == keys) & (self.table.rectangles[rows] == rectangles).all(axis=1), rows, -1)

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
        content = self._keys[self.bank].tobytes() + self.table.rectangles[self.bank].tobytes()
        return hashlib.sha256(content).hexdigest()[:32]
