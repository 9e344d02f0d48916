"""Patches' pixels. Those that have been offered are stored, so they outlast a moved or changed file."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from histoloop.errors import NotFound, UnreadableFile
from histoloop_server.image_file import Regions
from histoloop_server.orchestrator.cut import Cut
from histoloop_server.orchestrator.images import Image
from histoloop_server.orchestrator.patch_id import PatchId
from histoloop_server.orchestrator.workspace import Workspace


def read(
    workspace: Workspace, cut: Cut, known: Mapping[str, Image], patches: Sequence[PatchId], keep: bool
) -> list[bytes]:
    for patch in patches:
        image = known.get(patch.image_id)
        if image is None or patch[3:] != cut.cell(image.file) or not _is_inside(patch, image):
            raise NotFound(f"Patch {patch} is not one of those images'. Use a patch's `id`, or a table's `id` column.")
    found = {}
    for patch, png in _cut_unstored(workspace, cut, known, patches):
        found[patch] = png
        if keep:
            workspace.store.write(_key(cut, patch), png)
    return [found.get(patch) or workspace.store.read(_key(cut, patch)) for patch in patches]


def _cut_unstored(
    workspace: Workspace, cut: Cut, known: Mapping[str, Image], patches: Sequence[PatchId]
) -> Iterator[tuple[PatchId, bytes]]:
    """Gives all that can be read, and only then raises for the files that cannot."""
    missing: dict[str, list[PatchId]] = {}
    for patch in dict.fromkeys(patches):
        if not workspace.store.exists(_key(cut, patch)):
            missing.setdefault(patch.image_id, []).append(patch)
    problems: list[str] = []
    while groups := list(missing.values()):
        regions = [Regions(known[g[0].image_id].file, np.array([patch[1:] for patch in g], np.int32)) for g in groups]
        pngs, failures = workspace.features.cut_patches(regions, cut.patch_size_px)
        if not failures:
            yield from zip((patch for group in groups for patch in group), pngs, strict=True)
            break
        for index, cause in failures.items():
            problems.append(f"{known[groups[index][0].image_id].source}: {cause}")
            del missing[groups[index][0].image_id]
    if problems:
        raise UnreadableFile("\n".join(problems))


def _is_inside(patch: PatchId, image: Image) -> bool:
    return patch.x < image.file.width and patch.y < image.file.height


def _key(cut: Cut, patch: PatchId) -> str:
    return f"images/{patch.image_id}/pixels/{patch.x}-{patch.y}-{patch.width}-{patch.height}-{cut.patch_size_px}.png"
