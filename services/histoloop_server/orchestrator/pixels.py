"""Patches' pixels. Those that have been offered are stored, so they outlast a moved or changed file."""

from collections.abc import Sequence

import numpy as np

from histoloop.errors import UnreadableFile
from histoloop_server.image_file import Regions
from histoloop_server.orchestrator import images
from histoloop_server.orchestrator.patch_id import PatchId
from histoloop_server.orchestrator.projects import Project
from histoloop_server.orchestrator.workspace import Workspace


def read(workspace: Workspace, project: Project, patches: Sequence[PatchId]) -> list[bytes]:
    if failures := keep(workspace, project, patches):
        raise UnreadableFile("\n".join(failures))
    return [workspace.store.read(_key(project, patch)) for patch in patches]


def keep(workspace: Workspace, project: Project, patches: Sequence[PatchId]) -> list[str]:
    """Stores the patches that are not stored yet, and names each file that cannot be read."""
    missing: dict[str, list[PatchId]] = {}
    for patch in dict.fromkeys(patches):
        if not workspace.store.exists(_key(project, patch)):
            missing.setdefault(patch.image_id, []).append(patch)
    with workspace.database.read() as connection:
        wanted = list(images.find(connection, project.id, list(missing)).values())
    problems: list[str] = []
    while wanted:
        groups = [missing[image.file.id] for image in wanted]
        regions = [
            Regions(image.file, np.array([patch[1:] for patch in group], np.int32))
            for image, group in zip(wanted, groups, strict=True)
        ]
        pngs, failures = workspace.features.cut_patches(regions, project.patch_size_px)
        if not failures:
            for patch, png in zip((patch for group in groups for patch in group), pngs, strict=True):
                workspace.store.write(_key(project, patch), png)
            break
        problems += [f"{wanted[index].source}: {cause}" for index, cause in failures.items()]
        wanted = [image for index, image in enumerate(wanted) if index not in failures]
    return problems


def _key(project: Project, patch: PatchId) -> str:
    return (
        f"images/{patch.image_id}/pixels/{patch.x}-{patch.y}-{patch.width}-{patch.height}-{project.patch_size_px}.png"
    )
