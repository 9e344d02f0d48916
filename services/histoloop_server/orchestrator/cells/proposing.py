"""What a detector finds in some fields."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from histoloop.errors import UnreadableFile
from histoloop_server.arrays import Integers, Pixels
from histoloop_server.image_file import Regions
from histoloop_server.nuclei import Nuclei
from histoloop_server.orchestrator import images
from histoloop_server.orchestrator.cells.detectors import Detector
from histoloop_server.orchestrator.cells.fields import Marks, Version
from histoloop_server.orchestrator.database.engine import chunks
from histoloop_server.orchestrator.loop.state import ProjectState
from histoloop_server.orchestrator.patch_id import PatchId
from histoloop_server.orchestrator.pixels import PixelSource
from histoloop_server.orchestrator.projects import Project

_FIELDS_PER_CALL = 8
# Without it, the part of a neighbour's nucleus that reaches into a field would be taken for one of the field's own.
_MARGIN_PX = 32


def look(
    state: ProjectState, project: Project, detector: Detector, field_ids: Sequence[PatchId]
) -> list[tuple[Nuclei, float]]:
    """Each field's nuclei in level-0 pixels, and the corrections that they are expected to need."""
    found = {key: state.proposals.get((detector.id, key)) for key in field_ids}
    for some in chunks([key for key, own in found.items() if own is None], _FIELDS_PER_CALL):
        boxes, pictures = zip(*(_in_surroundings(state, project, key) for key in some), strict=True)
        detected = state.workspace.cells.detect(detector.reference(), pictures, detector.severities)
        for key, box, pixels, (nuclei, doubt) in zip(some, boxes, pictures, detected, strict=True):
            placed = nuclei.moved(box[2:] / pixels.shape[1::-1], box[:2])
            inside = placed.centres - key[1:3]
            is_own = np.asarray(((inside >= 0) & (inside < key[3:])).all(axis=1))
            own = placed.where(is_own), doubt * float(np.prod(key[3:] / box[2:]))
            state.proposals[detector.id, key] = found[key] = own
    return [each for key in field_ids if (each := found[key])]


def proposal(field_id: PatchId, detector: Detector, found: Nuclei) -> tuple[Version, Marks]:
    counts = np.bincount(found.classes, minlength=len(detector.classes)).tolist()
    nuclei = replace(found, presence=found.confidences(), probabilities=found.probabilities[:, :0])
    return Version(field_id, 0, "proposed", model=detector.name, counts=counts), Marks(
        np.arange(1, len(found) + 1), nuclei
    )


def source_of(state: ProjectState, project: Project, field_ids: Sequence[PatchId]) -> PixelSource:
    with state.workspace.database.read() as connection:
        known = images.find(connection, project.id, list({each.image_id for each in field_ids}))
    return PixelSource(state.workspace, project.cut, known)


def _in_surroundings(state: ProjectState, project: Project, field_id: PatchId) -> tuple[Integers, Pixels]:
    """A picture, and the level-0 rectangle that it shows."""
    with state.workspace.database.read() as connection:
        known = images.find(connection, project.id, [field_id.image_id])
    (source := PixelSource(state.workspace, project.cut, known)).check([field_id])
    image, box = known[field_id.image_id], np.array(field_id[1:], np.int32)
    if image.file.is_tile or image.retired:
        return box, source.pictures([field_id])[0]
    margin, side_px = box[2:] * _MARGIN_PX // project.patch_size_px, project.patch_size_px + 2 * _MARGIN_PX
    box += [*-margin, *2 * margin]
    pictures, failures = state.workspace.features.cut_arrays([Regions(image.file, box[None])], side_px, side_px)
    if failures:
        raise UnreadableFile(f"{image.source}: {failures[0]}")
    return box, pictures[0]
