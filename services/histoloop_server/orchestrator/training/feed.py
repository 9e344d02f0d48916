"""A table's patches as the arrays that networks read."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np

from histoloop.errors import UnreadableFile
from histoloop_server.arrays import Integers, Mask, Pixels
from histoloop_server.orchestrator import images
from histoloop_server.orchestrator.cut import Cut
from histoloop_server.orchestrator.images import Image
from histoloop_server.orchestrator.patch_id import PatchId
from histoloop_server.orchestrator.patch_table import PatchTable
from histoloop_server.orchestrator.pixels import PixelSource
from histoloop_server.orchestrator.projects import Project
from histoloop_server.orchestrator.workspace import Workspace
from histoloop_server.resizing import with_mirrored_context

Key = tuple[PatchId, tuple[int, int, int]]

_BLOCK_BYTES = 16 << 20
_MOST_BLOCK_ROWS = 1024
_KEPT_AT_ONCE = 64


class Feed:
    """`find` gives images by their ids."""

    def __init__(
        self, workspace: Workspace, cut: Cut, table: PatchTable, find: Callable[[Sequence[str]], Mapping[str, Image]]
    ) -> None:
        self.table = table
        self._workspace, self._cut, self.find = workspace, cut, find

    @classmethod
    def of_pool(cls, workspace: Workspace, project: Project, table: PatchTable) -> "Feed":
        def find(image_ids: Sequence[str]) -> Mapping[str, Image]:
            with workspace.database.read() as connection:
                return images.find(connection, project.id, image_ids)

        return cls(workspace, project.cut, table, find)

    def blocks(self, rows: Integers, side_px: int, scales: int = 1) -> Iterator[tuple[Integers, Pixels]]:
        """Runs of the rows, each with its patches: (rows, scales, side, side, 3).

        A second scale shows twice the field. A patch whose pixels are lost is white.
        """
        reading = self._cut.patch_size_px, side_px, scales
        for some in in_runs(rows, side_px, scales):
            keys = [(self.table.patch_id(row), reading) for row in some.tolist()]
            found = {key: patch for key in keys if (patch := self._workspace.recent_pixels.get(key)) is not None}
            if missing := [key for key in keys if key not in found]:
                for key, patch in self._read(missing, side_px, scales):
                    found[key] = self._workspace.recent_pixels[key] = patch
            white = np.full((scales, side_px, side_px, 3), 255, np.uint8)
            yield some, np.stack([found.get(key, white) for key in keys])

    def keep(self, rows: Integers, scales: int) -> Mask:
        """Stores their pixels, and says which still have any."""
        kept = np.zeros(len(rows), bool)
        for start in range(0, len(rows), _KEPT_AT_ONCE):
            patches = [self.table.patch_id(row) for row in rows[start : start + _KEPT_AT_ONCE].tolist()]
            source, fields = self._fields(patches, scales)
            with _naming_the_way_out():
                source.keep([field for own in fields for field in own])
            kept[start : start + _KEPT_AT_ONCE] = [bool(own) for own in fields]
        return kept

    def _read(self, keys: Sequence[Key], side_px: int, scales: int) -> Iterator[tuple[Key, Pixels]]:
        """Leaves out those that are lost."""
        source, fields = self._fields([key[0] for key in keys], scales)
        with _naming_the_way_out():
            arrays = iter(source.arrays([field for own in fields for field in own], side_px))
        for key, own in zip(keys, fields, strict=True):
            if found := [next(arrays) for _ in own]:
                yield key, np.stack(found) if len(found) == scales else with_mirrored_context(found[0])

    def _fields(self, patches: Sequence[PatchId], scales: int) -> tuple[PixelSource, list[list[PatchId]]]:
        """For each patch, the rectangles that can be read of it."""
        known = self.find(list({patch.image_id for patch in patches}))
        source, fields = PixelSource(self._workspace, self._cut, known), []
        for patch in patches:
            image_id, x, y, width, height = patch
            # Its slide may have left the pool since the table was made.
            own = [patch] if image_id in known else []
            if own and scales > 1 and not known[image_id].file.is_tile:
                own.append(PatchId(image_id, x - width // 2, y - height // 2, 2 * width, 2 * height))
            fields.append([] if any(map(source.is_lost, own)) else own)
        return source, fields


def in_runs(rows: Integers, side_px: int, scales: int = 1) -> Iterator[Integers]:
    """Few enough that their pixels fit in a message."""
    size = min(_MOST_BLOCK_ROWS, max(1, _BLOCK_BYTES // (3 * scales * side_px**2)))
    return (rows[start : start + size] for start in range(0, len(rows), size))


@contextmanager
def _naming_the_way_out() -> Iterator[None]:
    try:
        yield
    except UnreadableFile as error:
        raise UnreadableFile(
            f"{error}\nThis project learns from its files' pixels. To go on without a file, pass its path to "
            "project.retire()."
        ) from None
