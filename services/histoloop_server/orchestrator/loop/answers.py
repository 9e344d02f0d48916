"""Takes answers in, and reports on them."""

from collections import Counter
from collections.abc import Mapping, Sequence

from histoloop.answers import ARTIFACT, UNSURE
from histoloop.errors import NotFound
from histoloop.records import ProjectStatus
from histoloop_server.orchestrator import images, labels, leases, projects
from histoloop_server.orchestrator.database.engine import is_repeat
from histoloop_server.orchestrator.loop.state import ProjectState
from histoloop_server.orchestrator.patch_id import PatchId


def submit(
    state: ProjectState,
    request_id: str,
    annotator: str,
    answers: Mapping[PatchId, str],
    suggestion_shown: bool,
) -> None:
    state.check_in_pool(list(answers))
    image_ids = list({patch.image_id for patch in answers})
    with state.workspace.database.write() as connection:
        if is_repeat(connection, request_id):
            return
        if len(images.find(connection, state.project_id, image_ids)) < len(image_ids):
            raise NotFound("One of these patches' slides has left the pool, as it could not be read to its end.")
        project = projects.by_id(connection, state.project_id)
        labels.record(connection, request_id, project, annotator, answers, suggestion_shown)
        leases.release(connection, project.id, list(answers))


def undo(state: ProjectState, request_id: str, annotator: str, patches: Sequence[PatchId]) -> None:
    with state.workspace.database.write() as connection:
        if not is_repeat(connection, request_id):
            labels.undo(connection, request_id, projects.by_id(connection, state.project_id), annotator, patches)


def status(state: ProjectState) -> ProjectStatus:
    snapshot = state.snapshot()
    tally = Counter(snapshot.labels.agreed.values())
    answers: list[labels.Answer] = [*range(len(snapshot.project.classes)), ARTIFACT, UNSURE]
    return ProjectStatus(
        images=len(set(snapshot.pool.table.image_ids)),
        patches=len(snapshot.pool),
        answered=tally.total(),
        counts={labels.name_of(answer, snapshot.project): tally[answer] for answer in answers},
        disputed=tally[None],
    )
