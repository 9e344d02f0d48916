"""Takes answers in, and reports on them."""

from collections.abc import Sequence

from histoloop.errors import NotFound
from histoloop.records import HeldOut, ProjectStatus
from histoloop_server.observing import stages
from histoloop_server.orchestrator import images, imports, labels, leases, projects
from histoloop_server.orchestrator.cases import HELD_OUT
from histoloop_server.orchestrator.database.engine import is_repeat
from histoloop_server.orchestrator.loop.state import ProjectState
from histoloop_server.orchestrator.patch_id import PatchId
from histoloop_server.orchestrator.tickets import Purpose


def submit(
    state: ProjectState,
    request_id: str,
    answers: Sequence[labels.Given],
    suggestion_shown: bool,
    import_name: str,
) -> None:
    patches = [each.patch for each in answers]
    state.check_in_pool(patches)
    image_ids = list({patch.image_id for patch in patches})
    with state.workspace.database.write() as connection:
        if is_repeat(connection, request_id):
            return
        project = projects.by_id(connection, state.project_id)
        project.check_classifies_patches()
        # The pool that was checked may be an old one.
        cells = {
            key: project.cut.cell(image.file) for key, image in images.find(connection, project.id, image_ids).items()
        }
        if gone := next((patch for patch in patches if cells.get(patch.image_id) != patch[3:]), None):
            raise NotFound(
                f"Patch {gone} has left the pool, as its slide was added again or could not be read to its end. "
                "None of these labels was recorded: ask for a new batch."
            )
        labels.record(connection, request_id, project, answers, suggestion_shown)
        if import_name:
            imports.create(connection, request_id, project.id, import_name, len(answers))
        leases.release(connection, project.id, patches)
    stages.count("labels recorded", len(answers))


def undo(state: ProjectState, request_id: str, annotator: str, reads: Sequence[tuple[PatchId, Purpose]]) -> None:
    with state.workspace.database.write() as connection:
        if not is_repeat(connection, request_id):
            labels.undo(connection, request_id, state.project_id, annotator, reads)


def status(state: ProjectState, annotator: str) -> ProjectStatus:
    snapshot = state.snapshot()
    pools, agreed = snapshot.pools, snapshot.labels.agreed
    own = [event.answer for event in snapshot.all_labels.standing.values() if event.author == annotator]
    return ProjectStatus(
        images=len(set(pools.whole.table.image_ids)),
        patches=len(pools.whole),
        answered=len(agreed),
        counts=labels.tally(agreed.values(), snapshot.project),
        disputed=list(snapshot.all_labels.agreed.values()).count(None),
        own_counts=labels.tally(own, snapshot.project),
        held_out={
            split: HeldOut(
                len({*map(pools.cases.key, pool.image_ids)}), len(pool), len(snapshot.labels_of(split).agreed)
            )
            for split in HELD_OUT
            if len(pool := pools[split])
        },
    )
