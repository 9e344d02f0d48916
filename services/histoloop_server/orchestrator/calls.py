"""What the parts of the public API's servicer share."""

import uuid
from collections.abc import Callable
from typing import Protocol

import grpc

from histoloop.errors import InvalidInput, Timeout
from histoloop.pictures import MOST_AT_ONCE
from histoloop.v1 import resources_pb2 as resources
from histoloop_server.orchestrator import images, messages, projects, roots, uploads
from histoloop_server.orchestrator.access.caller import current
from histoloop_server.orchestrator.cut import Cut
from histoloop_server.orchestrator.jobs import records
from histoloop_server.orchestrator.jobs.runner import Jobs
from histoloop_server.orchestrator.loop.state import ProjectState, ProjectStates
from histoloop_server.orchestrator.workspace import Workspace
from histoloop_server.storage.members import checked_member, packed

Context = grpc.ServicerContext


class _OfImages(Protocol):
    project: str
    job_id: str


class Calls:
    def __init__(self, workspace: Workspace, states: ProjectStates, jobs: Jobs) -> None:
        self._workspace = workspace
        self._database = workspace.database
        self._states = states
        self._jobs = jobs

    def _project(self, name: str) -> projects.Project:
        with self._database.read() as connection:
            return projects.by_name(connection, name)

    def _callers_projects(self) -> list[projects.Project]:
        with self._database.read() as connection:
            return [project for project in projects.every(connection) if current.get().role(project.id)]

    def _state(self, project_name: str) -> ProjectState:
        return self._states[self._project(project_name).id]

    def _images(self, request: _OfImages, image_ids: list[str]) -> tuple[Cut, dict[str, images.Image]]:
        """Of its job if it names one, and otherwise of its project."""
        with self._database.read() as connection:
            if request.job_id:
                job = records.get(connection, request.job_id)
                return job.cut, records.images_of(connection, job.id, image_ids)
            project = projects.by_name(connection, request.project)
            return project.cut, images.find(connection, project.id, image_ids)

    def _encoder(self, choice: resources.EncoderChoice) -> resources.Encoder:
        members = {checked_member(name): uploads.key_of("", sha256) for name, sha256 in choice.files.items()}
        if not members and choice.name.startswith("/") and not current.get().owns_machine:
            roots.check_under(f"file://{choice.name}", roots.roots_of(""))
        return self._workspace.features.prepare_encoder(choice, packed(members) if members else "")

    def _job(self, job: records.Job) -> resources.Job:
        with self._database.read() as connection:
            return messages.job(job, projects.by_id(connection, job.project_id).name if job.project_id else "")

    def _training(self, state: ProjectState) -> resources.Job:
        """The job that a caller who met `Untrained` must wait for."""
        return self._job(self._jobs.train(uuid.uuid4().hex, state.snapshot(), "model"))

    def _training_error(self, state: ProjectState) -> str:
        with self._database.read() as connection:
            return records.last_training_error(connection, state.project_id)


def once(request_id: str) -> str:
    """A request without an id is never taken for a repeat."""
    return request_id or uuid.uuid4().hex


def check_pictures(count: int) -> None:
    if count > MOST_AT_ONCE:
        raise InvalidInput(f"{count} pictures were asked for. Ask for {MOST_AT_ONCE} at a time.")


def while_wanted(context: Context) -> Callable[[], None]:
    """For a long call to ask between its steps."""

    def go_on() -> None:
        if not context.is_active():
            raise Timeout("The caller has stopped waiting.")

    return go_on
