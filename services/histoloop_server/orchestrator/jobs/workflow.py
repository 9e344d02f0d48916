"""Runs attempts as DBOS workflows. Their history holds ids only, as JSON: no file name, and no error text."""

from collections.abc import Callable, Sequence
from pathlib import Path

import sqlalchemy as sa
from dbos import DBOS, DBOSPortableJSONSerializer, SetWorkflowID, WorkflowSerializationFormat

_HISTORY_FILE = "workflows.sqlite"


def launch(folder: Path, steps: Sequence[str], run_step: Callable[[str, str, int], bool]) -> Callable[[str, int], None]:
    """`run_step(step, job_id, attempt)` says whether to go on. Gives the function that starts an attempt."""
    DBOS(
        config={
            "name": "histoloop",
            "system_database_url": sa.URL.create("sqlite", database=str(folder / _HISTORY_FILE)).render_as_string(),
            # Left to itself this follows the code, and an upgrade would strand pending workflows.
            "application_version": "1",
            "executor_id": "embedded",
            "serializer": DBOSPortableJSONSerializer(),
            "enable_otlp": False,
            "log_level": "ERROR",
        }
    )

    @DBOS.step(name="step")
    def step(name: str, job_id: str, attempt: int) -> bool:
        return run_step(name, job_id, attempt)

    @DBOS.workflow(name="job", serialization_type=WorkflowSerializationFormat.PORTABLE)
    def job(job_id: str, attempt: int) -> bool:
        return all(step(name, job_id, attempt) for name in steps)

    def start(job_id: str, attempt: int) -> None:
        with SetWorkflowID(f"{job_id}-{attempt}"):
            DBOS.start_workflow(job, job_id, attempt)

    DBOS.launch()
    return start
