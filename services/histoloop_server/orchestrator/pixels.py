"""Patches' pixels. Those that have been offered or trained on are stored, so they outlast a moved or changed file."""

import io
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TypeVar

import numpy as np
from PIL import Image as Picture

from histoloop.errors import NotFound, UnreadableFile
from histoloop_server.arrays import Pixels
from histoloop_server.image_file import Regions
from histoloop_server.orchestrator.cut import Cut
from histoloop_server.orchestrator.images import Image
from histoloop_server.orchestrator.patch_id import PatchId
from histoloop_server.orchestrator.workspace import Workspace
from histoloop_server.resizing import resized

Content = TypeVar("Content")


class PixelSource:
    """Of the images that are `known`. A rectangle may reach past its slide's edges, where it is white."""

    def __init__(self, workspace: Workspace, cut: Cut, known: Mapping[str, Image]) -> None:
        self._store, self._features = workspace.store, workspace.features
        self._cut, self._known = cut, known

    def check(self, patches: Sequence[PatchId]) -> None:
        for patch in patches:
            image = self._known.get(patch.image_id)
            if image is None or patch[3:] != self._cut.cell(image.file) or not _is_inside(patch, image):
                raise NotFound(
                    f"Patch {patch} is not one of those images'. Use a patch's `id`, or a table's `id` column."
                )

    def is_lost(self, patch: PatchId) -> bool:
        """Its file has been replaced or retired, and nobody had seen it."""
        return self._known[patch.image_id].retired and not self._store.exists(self._key(patch))

    def keep(self, patches: Sequence[PatchId]) -> None:
        for patch, png in self._unstored(patches, self._cut_pngs):
            self._store.write(self._key(patch), png)

    def pngs(self, patches: Sequence[PatchId]) -> list[bytes]:
        found = dict(self._unstored(patches, self._cut_pngs))
        return [found.get(patch) or self._store.read(self._key(patch)) for patch in patches]

    def pictures(self, patches: Sequence[PatchId]) -> list[Pixels]:
        """As readers see them."""
        return [np.asarray(Picture.open(io.BytesIO(png)).convert("RGB")) for png in self.pngs(patches)]

    def unreadable(self, patches: Sequence[PatchId]) -> set[str]:
        """The ids of the images that fail to give theirs."""
        found = set[str]()
        for image_id in {patch.image_id for patch in patches}:
            try:
                self.pngs([patch for patch in patches if patch.image_id == image_id])
            except UnreadableFile:
                found.add(image_id)
        return found

    def arrays(self, patches: Sequence[PatchId], side_px: int) -> list[Pixels]:
        """Each (side, side, 3)."""
        found = dict(
            self._unstored(
                patches, lambda regions: self._features.cut_arrays(regions, self._cut.patch_size_px, side_px)
            )
        )
        for patch in set(patches) - set(found):
            found[patch] = resized(Picture.open(io.BytesIO(self._store.read(self._key(patch)))), side_px)
        return [found[patch] for patch in patches]

    def _cut_pngs(self, regions: Sequence[Regions]) -> tuple[Sequence[bytes], dict[int, str]]:
        return self._features.cut_patches(regions, self._cut.patch_size_px)

    def _unstored(
        self,
        patches: Sequence[PatchId],
        cut: Callable[[Sequence[Regions]], tuple[Sequence[Content], dict[int, str]]],
    ) -> Iterator[tuple[PatchId, Content]]:
        """Gives all that can be read, and only then raises for the files that cannot."""
        missing: dict[str, list[PatchId]] = {}
        for patch in dict.fromkeys(patches):
            if not self._store.exists(self._key(patch)):
                missing.setdefault(patch.image_id, []).append(patch)
        problems: list[str] = []
        while groups := list(missing.values()):
            contents, failures = cut(
                [
                    Regions(self._known[g[0].image_id].file, np.array([patch[1:] for patch in g], np.int32))
                    for g in groups
                ]
            )
            if not failures:
                yield from zip((patch for group in groups for patch in group), contents, strict=True)
                break
            for index, cause in failures.items():
                problems.append(f"{self._known[groups[index][0].image_id].source}: {cause}")
                del missing[groups[index][0].image_id]
        if problems:
            raise UnreadableFile("\n".join(problems))

    def _key(self, patch: PatchId) -> str:
        name = f"{patch.x}-{patch.y}-{patch.width}-{patch.height}-{self._cut.patch_size_px}"
        return f"images/{patch.image_id}/pixels/{name}.png"


def _is_inside(patch: PatchId, image: Image) -> bool:
    return patch.x < image.file.width and patch.y < image.file.height
