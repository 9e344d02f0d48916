"""What a `train` job does."""

from histoloop_server.orchestrator.cells.teaching import Teaching
from histoloop_server.orchestrator.jobs import records
from histoloop_server.orchestrator.jobs.records import Attempt
from histoloop_server.orchestrator.loop.state import ProjectStates
from histoloop_server.orchestrator.training.stretches import Report
from histoloop_server.orchestrator.training.teacher import Teacher

SUBJECTS = ("model", "gan", "autoencoder")


def train(states: ProjectStates, attempt: Attempt) -> None:
    job = attempt.job()
    assert job.project_id
    state, report = states[job.project_id], reporter(attempt)
    if job.subject == "model":
        state.fit(state.snapshot(), report)
        return
    if job.subject == "detector":
        Teaching(state).trained(report)
        return
    with state.locks.training:
        teacher = Teacher(state.workspace, state.snapshot())
        (teacher.gan if job.subject == "gan" else teacher.autoencoder)(report)


def reporter(attempt: Attempt) -> Report:
    def report(share: float) -> None:
        with attempt.write() as connection:
            records.update(connection, attempt.job_id, trained_share=share)

    return report
