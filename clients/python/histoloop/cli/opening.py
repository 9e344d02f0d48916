"""Opens the workspace and the project that a command line names."""

import argparse
import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

from histoloop.cli.options import DEFAULT_WORKSPACE
from histoloop.client import Client, connect
from histoloop.errors import Error, InvalidInput, NotFound
from histoloop.job import AddJob, TableJob, TrainJob
from histoloop.project import Project
from histoloop.records import JobStatus
from histoloop.transport.embedded import DATABASE_FILE


def open_workspace(arguments: argparse.Namespace, *, create: bool = False) -> Client:
    workspace = arguments.workspace or DEFAULT_WORKSPACE
    if not (create or "://" in workspace or (Path(workspace).expanduser() / DATABASE_FILE).is_file()):
        raise NotFound(
            f"There is no workspace at {workspace}. Name one with --workspace, or start one with "
            "`histoloop label PATH --classes a,b`."
        )
    return connect(workspace, annotator=getattr(arguments, "annotator", None))


@contextlib.contextmanager
def open_scratch(arguments: argparse.Namespace) -> Iterator[Client]:
    """The named workspace, or else one that is deleted afterwards."""
    if arguments.workspace:
        with open_workspace(arguments, create=True) as client:
            yield client
        return
    with tempfile.TemporaryDirectory(prefix="histoloop-") as folder, connect(folder) as client:
        try:
            yield client
        finally:
            with contextlib.suppress(Error):
                for job in client.jobs():
                    if job.state == "running":
                        client.job(job.id).cancel()


def open_project(client: Client, arguments: argparse.Namespace) -> Project:
    if arguments.project:
        return client.project(arguments.project)
    projects = client.projects()
    if not projects:
        raise NotFound("The workspace has no project. Start one with `histoloop label PATH --classes a,b`.")
    if len(projects) > 1:
        raise InvalidInput(f"Choose a project with --project: {', '.join(project.name for project in projects)}.")
    return projects[0]


def finish(job: AddJob | TableJob | TrainJob) -> JobStatus:
    """Ctrl-C stops the job, which would otherwise go on after the command has ended."""
    try:
        return job.finish()
    except KeyboardInterrupt:
        job.cancel()
        raise
