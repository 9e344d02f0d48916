"""Deletes a job with the uploads and results that only it needs. Its embeddings stay, for any later job."""

from histoloop.errors import InvalidInput
from histoloop_server.orchestrator.database import schema
from histoloop_server.orchestrator.database.engine import is_repeat
from histoloop_server.orchestrator.erasure.sweep import needed, needed_by
from histoloop_server.orchestrator.jobs import records
from histoloop_server.orchestrator.workspace import Workspace


def delete_job(workspace: Workspace, request_id: str, job_id: str) -> None:
    with workspace.database.write() as connection:
        if is_repeat(connection, request_id):
            return
        if (job := records.get(connection, job_id)).state == "running" or job.kind in ("add", "train"):
            raise InvalidInput(
                "Only a job that predicts, detects or embeds can be deleted, and only once it has ended."
            )
        own = set(needed_by(workspace, job))
        connection.execute(schema.job_inputs.delete().filter_by(job_id=job_id))
        connection.execute(schema.jobs.delete().filter_by(id=job_id))
    with workspace.database.read() as connection:
        unneeded = own - {"", *needed(workspace, connection)}
    for key in unneeded:
        workspace.store.delete_below(key)
        workspace.store.delete(key)
