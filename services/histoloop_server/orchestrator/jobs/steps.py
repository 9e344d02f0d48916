"""What an attempt at a job does, in order. Each step skips what is finished, so any may run again."""

from collections.abc import Callable

from histoloop.errors import InvalidInput
from histoloop_server.orchestrator import images, manifest
from histoloop_server.orchestrator.cells import detecting
from histoloop_server.orchestrator.cells.teaching import Teaching
from histoloop_server.orchestrator.jobs import predicting, records, training
from histoloop_server.orchestrator.jobs.ingest import Ingest
from histoloop_server.orchestrator.jobs.listing import list_inputs
from histoloop_server.orchestrator.jobs.records import Attempt, Input
from histoloop_server.orchestrator.loop.state import ProjectStates
from histoloop_server.orchestrator.workspace import Workspace

_UNFINISHED = "It has not been added to its end. Wait for that job or resume it, then try again."


def steps_of(workspace: Workspace, states: ProjectStates) -> dict[str, Callable[[Attempt], None]]:
    return {
        "list": lambda attempt: _list(workspace, attempt),
        "train": lambda attempt: _train(states, attempt),
        "embed": lambda attempt: Ingest(workspace, attempt).run(),
        "predict": lambda attempt: _predict(workspace, attempt),
    }


def _list(workspace: Workspace, attempt: Attempt) -> None:
    job = attempt.job()
    if job.listed or job.kind == "train":
        return
    with workspace.database.read() as connection:
        rows = manifest.read(connection, job.project_id or "")
        pooled = images.every(connection, job.project_id) if job.project_id and (rows or not job.sources) else []
    if job.sources:
        items = list_inputs(workspace.store, job.sources, rows, pooled if job.kind == "add" else [])
    elif pooled:
        items = [
            Input(position, image.source).done(image)
            if image.complete
            else Input(position, image.source).failed(_UNFINISHED)
            for position, image in enumerate(pooled)
            if not image.retired
        ]
    else:
        raise InvalidInput("The project has no images yet. Add some first.")
    with attempt.write() as connection:
        records.add_inputs(connection, job, items)


def _train(states: ProjectStates, attempt: Attempt) -> None:
    job = attempt.job()
    if job.kind == "train":
        training.train(states, attempt)
    elif job.kind == "predict" and job.files_failed < job.files:
        predicting.pin_draft(states, attempt)
    elif job.kind == "detect" and job.project_id and job.files_failed < job.files and not job.detector:
        draft = Teaching(states[job.project_id]).trained(training.reporter(attempt))
        with attempt.write() as connection:
            detecting.pin(connection, job.id, draft)


def _predict(workspace: Workspace, attempt: Attempt) -> None:
    if (job := attempt.job()).predictor and job.files_failed < job.files:
        predicting.predict(workspace, attempt)
    elif job.detector and job.files_failed < job.files:
        detecting.Detecting(workspace, attempt).run()
