"""Takes people's work on fields in, and counts their corrections."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import sqlalchemy as sa

from histoloop.errors import AlreadyExists, InvalidInput, NotFound
from histoloop.names import checked_name
from histoloop.pictures import MOST_AT_ONCE
from histoloop_server.orchestrator import images, imports, leases
from histoloop_server.orchestrator.cells import fields
from histoloop_server.orchestrator.cells.fields import Marks, State, Version
from histoloop_server.orchestrator.database.engine import chunks, is_repeat
from histoloop_server.orchestrator.loop.state import ProjectState
from histoloop_server.orchestrator.patch_id import PatchId
from histoloop_server.orchestrator.pixels import PixelSource
from histoloop_server.orchestrator.projects import Project

# Less than this is rounding on the way to a client and back.
_MOVED_PX = 0.25


@dataclass(frozen=True)
class Edit:
    id: PatchId
    version: int
    state: State
    marks: Marks
    seconds: float


def save(
    state: ProjectState, project: Project, edits: Sequence[Edit], holder: leases.Holder, import_name: str
) -> list[Version]:
    """The holder's batch is the request."""
    checked_name("An annotator's name", holder.annotator)
    if len(field_ids := [*{each.id: None for each in edits}]) < len(edits):
        raise InvalidInput("A field is there twice. Give each once.")
    database, image_ids = state.workspace.database, list({each.image_id for each in field_ids})
    with database.read() as connection:
        known, before = (
            images.find(connection, project.id, image_ids),
            fields.history(connection, project.id, field_ids),
        )
    state.check_in_pool([each for each in field_ids if not before[each][-1].is_saved])
    for some in chunks(field_ids, MOST_AT_ONCE):
        (source := PixelSource(state.workspace, project.cut, known)).check(some)
        source.keep(some)
    with database.write() as connection:
        histories = fields.history(connection, project.id, field_ids)
        if is_repeat(connection, holder.batch_id):
            return [_saved_by(holder.batch_id, histories[each]) for each in field_ids]
        now = images.find(connection, project.id, image_ids)
        if gone := [f for f in field_ids if f.image_id not in now or project.cut.cell(now[f.image_id].file) != f[3:]]:
            raise NotFound(f"Field {gone[0]} has left the pool, so nothing was saved. Add its image again.")
        saved = [_save(connection, project, each, histories[each.id], holder, bool(import_name)) for each in edits]
        leases.release(connection, project.id, field_ids)
        if import_name:
            count = sum(len(each.marks.ids) for each in edits)
            imports.create(connection, holder.batch_id, project.id, import_name, count)
        elif drafts := [each.id for each in edits if each.state == "draft"]:
            leases.grant(connection, project.id, drafts, holder)
    return saved


def _save(
    connection: sa.Connection,
    project: Project,
    edit: Edit,
    history: Sequence[Version],
    holder: leases.Holder,
    is_imported: bool,
) -> Version:
    by_number = {each.version: each for each in history}
    if edit.version not in by_number or any(each.is_saved and each.version > edit.version for each in history):
        raise _overtaken(history[-1])
    parent = by_number[edit.version]
    # Adding a nucleus and then deleting it is no correction, however often the draft was saved in between.
    baseline = by_number.get(parent.baseline, history[0]) if _is_working_copy(parent) else parent
    made = differences(fields.marks(connection, project.id, edit.id, baseline.version), edit.marks)
    saved = Version(
        edit.id,
        history[-1].version + 1,
        edit.state,
        holder.annotator,
        counts=np.bincount(edit.marks.nuclei.classes, minlength=len(project.classes)).tolist(),
        is_imported=is_imported,
        request_id=holder.batch_id,
    )
    if not is_imported:
        corrections, seconds = np.add(baseline.corrections, made).tolist(), parent.seconds + edit.seconds
        saved = replace(saved, model=parent.model, baseline=baseline.version, corrections=corrections, seconds=seconds)
        if _is_working_copy(parent) and parent.annotator == holder.annotator:
            fields.remove(connection, project.id, parent)
    fields.add(connection, project.id, saved, edit.marks)
    return saved


def differences(before: Marks, after: Marks) -> tuple[int, int, int, int]:
    """The nuclei that were added, deleted, reclassified and redrawn."""
    kept, old_rows, new_rows = np.intersect1d(before.ids, after.ids, return_indices=True)
    old, new = (
        [np.vstack([centre, outline]) for centre, outline in zip(each.centres, each.outlines(), strict=True)]
        for each in (before.nuclei, after.nuclei)
    )
    pairs = ((old[i], new[j]) for i, j in zip(old_rows, new_rows, strict=True))
    return (
        len(after.ids) - len(kept),
        len(before.ids) - len(kept),
        int((before.nuclei.classes[old_rows] != after.nuclei.classes[new_rows]).sum()),
        sum(a.shape != b.shape or bool(np.abs(a - b).max() > _MOVED_PX) for a, b in pairs),
    )


def _is_working_copy(version: Version) -> bool:
    return version.state == "draft" and not version.is_imported


def _saved_by(request_id: str, history: Sequence[Version]) -> Version:
    for each in history:
        if each.request_id == request_id:
            return each
    raise _overtaken(history[-1])


def _overtaken(last: Version) -> AlreadyExists:
    who = f", by {last.annotator}" if last.annotator else ""
    return AlreadyExists(f"Field {last.id} has changed since it was read{who}. Nothing was saved: read it again.")
