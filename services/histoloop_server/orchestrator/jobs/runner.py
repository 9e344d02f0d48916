"""Starts, steps, cancels and resumes jobs."""

import contextlib
import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from histoloop.errors import Error, InvalidInput, Outage, StorageFull
from histoloop_server.observing import stages
from histoloop_server.observing.logs import request_id as logged_id
from histoloop_server.orchestrator.cells import detecting
from histoloop_server.orchestrator.cells.detectors import Detector
from histoloop_server.orchestrator.cells.teaching import Teaching
from histoloop_server.orchestrator.cut import Cut
from histoloop_server.orchestrator.database.engine import is_repeat
from histoloop_server.orchestrator.frozen.predictor import Predictor
from histoloop_server.orchestrator.jobs import predicting, records, training
from histoloop_server.orchestrator.jobs.records import Attempt, Job, Kind, Source, Superseded
from histoloop_server.orchestrator.jobs.steps import steps_of
from histoloop_server.orchestrator.loop.snapshot import Snapshot
from histoloop_server.orchestrator.loop.state import ProjectStates
from histoloop_server.orchestrator.workspace import Workspace
from histoloop_server.serving.server import explain
from histoloop_server.storage.store import digest

_RETRY_S = 1
_TENDING_S = 2
_UPLOAD_PAUSE_S = 60

_log = logging.getLogger(__name__)


class Jobs:
    """A job waits out an outage. Any other error ends it, and it can be resumed."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._database = workspace, workspace.database
        self.states = ProjectStates(workspace, self._train_behind)
        self._steps = steps_of(workspace, self.states)
        self._ended = threading.Condition()
        self._launching, self._starting = threading.Lock(), threading.RLock()
        self._run_workflow: Callable[[str, int], None] | None = None
        self._begun: dict[str, int] = {}
        self._waiting_for: dict[str, str] = {}
        # Ends that the database could not take yet, each with its error.
        self._unrecorded: dict[Attempt, str] = {}
        self._housing = 0
        # Uploads that came before then may be for a job that is yet to be submitted.
        self._uploading_until = 0.0

    def submit(
        self,
        request_id: str,
        kind: Kind,
        project_id: str | None,
        sources: Sequence[Source],
        cut: Cut,
        frozen: Predictor | Detector | None = None,
        subject: str = "",
    ) -> Job:
        if not sources and (kind == "add" or project_id is None):
            raise InvalidInput("No path was given. Name a slide, an image or a folder.")
        job_id = digest(project_id, request_id)[:16]
        with self._starting:
            with self._database.write() as connection:
                if not is_repeat(connection, job_id):
                    records.create(connection, job_id, kind, project_id, sources, cut, subject)
                    if isinstance(frozen, Predictor):
                        predicting.pin(connection, job_id, frozen)
                    elif frozen:
                        detecting.pin(connection, job_id, frozen)
            self._begin(job_id)
            self._uploading_until = 0
        return self.get(job_id)

    def train(self, request_id: str, snapshot: Snapshot, subject: str) -> Job:
        """There is one job for each state of the pool and the labels. It is resumed if it has stopped."""
        snapshot.project.check_classifies_patches()
        if subject not in training.SUBJECTS:
            raise InvalidInput(
                f"There is no network {subject!r} to train. Choose from: {', '.join(training.SUBJECTS)}."
            )
        return self.resume(request_id, self._training_job(snapshot, subject).id)

    def teach(self, request_id: str, teaching: Teaching) -> Job:
        """As `train`, for a cell project's detector."""
        teaching.check()
        # An erasure deletes the detector and changes the pool, so an earlier job's success no longer counts.
        project, state_id = teaching.project, digest(teaching.id, teaching.project.pool_version)
        job = self.submit(state_id, "train", project.id, [], project.cut, subject="detector")
        return self.resume(request_id, job.id)

    def get(self, job_id: str, wait_s: float = 0) -> Job:
        def read() -> Job:
            with self._database.read() as connection:
                job = records.get(connection, job_id)
            if error := self._unrecorded.get(Attempt(self._database, job_id, job.attempt)):
                return replace(job, state="failed", error=error)
            return replace(job, warning=self._waiting_for.get(job_id, "")) if job.state == "running" else job

        with self._ended:
            self._ended.wait_for(lambda: read().state != "running", wait_s)
        return read()

    def cancel(self, request_id: str, job_id: str) -> Job:
        with self._database.write() as connection:
            if not is_repeat(connection, request_id) and records.get(connection, job_id).state == "running":
                records.update(connection, job_id, state="cancelled")
        self._announce()
        return self.get(job_id)

    def resume(self, request_id: str, job_id: str) -> Job:
        with self._starting:
            self._record_ends()
            with self._database.write() as connection:
                job = records.get(connection, job_id)
                unfinished = job.state != "running" and (job.state != "succeeded" or job.files_failed > 0)
                if unfinished and not is_repeat(connection, request_id):
                    pinned = job.predictor and Predictor.from_record(job.predictor).model.key("head")
                    pinned = job.detector["weights_key"] if job.detector else pinned
                    if pinned and not self._workspace.store.exists(pinned):
                        raise InvalidInput(
                            f"The model of job {job_id} has been deleted, or changed by an erasure. Start another job."
                        )
                    records.reopen(connection, job)
            self._begin(job_id)
        return self.get(job_id)

    def tend(self) -> None:
        """From now on, begins every job that should run and does not, such as those that the last server left."""

        def keep_tending() -> None:
            while True:
                with contextlib.suppress(Error), self._starting:
                    self._record_ends()
                    for job_id in self.running():
                        self._begin(job_id)
                time.sleep(_TENDING_S)

        threading.Thread(target=keep_tending, daemon=True).start()

    @contextlib.contextmanager
    def none_running(self) -> Iterator[None]:
        with self._starting:
            if found := self.running():
                raise InvalidInput(
                    f"Job {found[0]} is running, and may be reading the patient's slides. Wait for it, or cancel it."
                )
            if self._housing or time.monotonic() < self._uploading_until:
                raise InvalidInput("Files are being uploaded, or a model frozen or imported. Try again in a minute.")
            yield

    @contextlib.contextmanager
    def housing_a_model(self) -> Iterator[None]:
        """Work that is no job, and that `none_running` must not overlap either."""
        with self._starting:
            self._housing, self._uploading_until = self._housing + 1, 0
        try:
            yield
        finally:
            with self._starting:
                self._housing -= 1

    def note_upload(self) -> None:
        with self._starting:
            self._uploading_until = time.monotonic() + _UPLOAD_PAUSE_S

    def running(self) -> Sequence[str]:
        with self._database.read() as connection:
            return records.running(connection)

    def warm_up(self) -> None:
        """Loads DBOS in the background, ahead of a job that is likely to come."""
        threading.Thread(target=self._workflows, daemon=True).start()

    def _train_behind(self, snapshot: Snapshot) -> None:
        with self._database.read() as connection:
            is_busy = records.is_running(connection, snapshot.project.id, "train")
        if not is_busy:
            self._training_job(snapshot, "model")

    def _training_job(self, snapshot: Snapshot, subject: str) -> Job:
        state_id = digest(subject, snapshot.labels.last_event, snapshot.pool.version)
        return self.submit(state_id, "train", snapshot.project.id, [], snapshot.project.cut, subject=subject)

    def _begin(self, job_id: str) -> None:
        """A new attempt, unless the job has ended or this process is at it."""
        with self._database.read() as connection:
            job = records.get(connection, job_id)
        if job.state != "running" or self._begun.get(job_id) == job.attempt:
            return
        attempt = Attempt(self._database, job_id, job.attempt + 1)
        with self._database.write() as connection:
            records.update(connection, job_id, attempt=attempt.number)
        self._begun[job_id] = attempt.number
        self._workspace.features.process.launch()
        threading.Thread(target=self._run, args=[attempt], daemon=True).start()

    def _run(self, attempt: Attempt) -> None:
        try:
            self._workflows()(attempt.job_id, attempt.number)
        except Exception as raised:
            if not isinstance(error := self._database.explained(raised) or explain(raised), Outage):
                self._end(attempt, str(error))
        with self._starting:
            if self._begun.get(attempt.job_id) == attempt.number and attempt not in self._unrecorded:
                del self._begun[attempt.job_id]

    def _workflows(self) -> Callable[[str, int], None]:
        # DBOS takes a second to load, which a client that only labels should not wait for.
        with self._launching:
            if self._run_workflow is None:
                from histoloop_server.orchestrator.jobs import workflow

                self._run_workflow = workflow.launch(self._database, [*self._steps, "conclude"], self._run_step)
            return self._run_workflow

    def _run_step(self, name: str, job_id: str, number: int) -> bool:
        attempt = Attempt(self._database, job_id, number)
        logged_id.set(job_id)
        while True:
            try:
                with stages.stage(f"job {name}"):
                    self._steps.get(name, self._conclude)(attempt)
                return True
            except Superseded:
                return False
            except Exception as raised:
                if not isinstance(error := explain(raised), Outage):
                    _log.warning("job failed", extra={"fields": {"outcome": type(error).__name__}})
                    self._end(attempt, str(error))
                    return False
                self._waiting_for[job_id] = f"Job {job_id} is waiting. {error}"
                time.sleep(_RETRY_S)
                # It may take a while to fail again, and is no better meanwhile.
                threading.Timer(30, self._clear_waiting, [job_id, self._waiting_for[job_id]]).start()

    def _clear_waiting(self, job_id: str, text: str) -> None:
        if self._waiting_for.get(job_id) is text:
            del self._waiting_for[job_id]

    def _conclude(self, attempt: Attempt) -> None:
        job = attempt.job()
        self._end(attempt, "No file could be used:" if job.files_failed == job.files and job.kind != "train" else "")

    def _end(self, attempt: Attempt, error: str) -> None:
        self._unrecorded[attempt] = error
        with contextlib.suppress(Outage, StorageFull):
            self._record_ends()
        self._announce()

    def _record_ends(self) -> None:
        for attempt, error in list(self._unrecorded.items()):
            with contextlib.suppress(Superseded), attempt.write() as connection:
                records.update(connection, attempt.job_id, state="failed" if error else "succeeded", error=error)
            self._unrecorded.pop(attempt, None)

    def _announce(self) -> None:
        with self._ended:
            self._ended.notify_all()
