"""Runs attempts as DBOS workflows. Their history holds ids only, as JSON: no file name, and no error text."""

from collections.abc import Callable, Sequence

from dbos import DBOS, DBOSPortableJSONSerializer, SetWorkflowID, WorkflowSerializationFormat

from histoloop_server.orchestrator.database.engine import Database

_HISTORY_FILE = "workflows.sqlite"


def launch(
    database: Database, steps: Sequence[str], run_step: Callable[[str, str, int], bool]
) -> Callable[[str, int], None]:
    """`run_step(step, job_id, attempt)` says whether to go on. Gives the function that runs an attempt."""
    history = database.url.set(database=str(database.path.with_name(_HISTORY_FILE))) if database.path else database.url
    # In case an earlier launch failed halfway.
    DBOS.destroy(destroy_registry=True)
    DBOS(
        config={
            "name": "histoloop",
            "system_database_url": history.render_as_string(hide_password=False),
            # Left to itself this follows the code, and an upgrade would strand pending workflows.
            "application_version": "1",
            "executor_id": "orchestrator",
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

    def run(job_id: str, attempt: int) -> None:
        with SetWorkflowID(f"{job_id}-{attempt}"):
            job(job_id, attempt)

    DBOS.launch()
    return run
