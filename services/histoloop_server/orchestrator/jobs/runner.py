"""Starts, steps, cancels and resumes jobs."""

import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence

from histoloop.errors import InvalidInput
from histoloop_server.orchestrator import images, manifest
from histoloop_server.orchestrator.cut import Cut, checked_mpp
from histoloop_server.orchestrator.database.engine import is_repeat
from histoloop_server.orchestrator.frozen.predictor import Predictor
from histoloop_server.orchestrator.jobs import predicting, records, training
from histoloop_server.orchestrator.jobs.ingest import Ingest
from histoloop_server.orchestrator.jobs.listing import list_inputs
from histoloop_server.orchestrator.jobs.records import Attempt, Input, Job, Kind, Source, Superseded
from histoloop_server.orchestrator.loop.snapshot import Snapshot
from histoloop_server.orchestrator.loop.state import ProjectStates
from histoloop_server.orchestrator.workspace import Workspace
from histoloop_server.serving.server import explain
from histoloop_server.storage.store import digest


class Jobs:
    def __init__(self, workspace: Workspace, states: ProjectStates) -> None:
        self._workspace = workspace
        self._database = workspace.database
        self._states = states
        states.train_behind = self._train_behind
        self._ended = threading.Condition()
        self._launching = threading.Lock()
        self._start_workflow: Callable[[str, int], None] | None = None
        # Each skips what is finished, so any may run again.
        self._steps: dict[str, Callable[[Attempt], None]] = {
            "list": self._list,
            "train": self._train,
            "embed": lambda attempt: Ingest(workspace, attempt).run(),
            "predict": self._predict,
            "conclude": self._conclude,
        }

    def submit(
        self,
        request_id: str,
        kind: Kind,
        project_id: str | None,
        sources: Sequence[Source],
        cut: Cut,
        predictor: Predictor | None = None,
    ) -> Job:
        if not sources and (kind == "add" or project_id is None):
            raise InvalidInput("No path was given. Name a slide, an image or a folder.")
        for source in sources:
            if source.mpp:
                checked_mpp(source.mpp)
        return self._create(request_id, kind, project_id, sources, cut, predictor=predictor)

    def train(self, request_id: str, snapshot: Snapshot, subject: str) -> Job:
        """There is one job for each state of the pool and the labels. It is resumed if it has stopped."""
        if subject not in training.SUBJECTS:
            raise InvalidInput(
                f"There is no network {subject!r} to train. Choose from: {', '.join(training.SUBJECTS)}."
            )
        return self.resume(request_id, self._training_job(snapshot, subject).id)

    def _train_behind(self, snapshot: Snapshot) -> None:
        with self._database.read() as connection:
            is_busy = records.is_running(connection, snapshot.project.id, "train")
        if not is_busy:
            self._training_job(snapshot, "model")

    def _training_job(self, snapshot: Snapshot, subject: str) -> Job:
        project = snapshot.project
        state_id = digest(project.id, subject, snapshot.labels.last_event, snapshot.pool.version)
        return self._create(state_id, "train", project.id, [], project.cut, subject)

    def _create(
        self,
        request_id: str,
        kind: Kind,
        project_id: str | None,
        sources: Sequence[Source],
        cut: Cut,
        subject: str = "",
        predictor: Predictor | None = None,
    ) -> Job:
        job_id = digest(request_id)[:16]
        with self._database.write() as connection:
            if is_new := not is_repeat(connection, request_id):
                records.create(connection, job_id, kind, project_id, sources, cut, subject)
                if predictor:
                    predicting.pin(connection, job_id, predictor)
        if is_new:
            self._begin(job_id)
        return self.get(job_id)

    def get(self, job_id: str, wait_s: float = 0) -> Job:
        def read() -> Job:
            with self._database.read() as connection:
                return records.get(connection, job_id)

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
        with self._database.write() as connection:
            job = records.get(connection, job_id)
            unfinished = job.state != "running" and (job.state != "succeeded" or job.files_failed > 0)
            if reopened := unfinished and not is_repeat(connection, request_id):
                records.reopen(connection, job)
        if reopened:
            self._begin(job_id)
        return self.get(job_id)

    def resubmit(self) -> None:
        """Continues the jobs that the last server left unfinished."""
        for job_id in self.running():
            self._begin(job_id)

    def running(self) -> Sequence[str]:
        with self._database.read() as connection:
            return records.running(connection)

    def warm_up(self) -> None:
        """Loads DBOS in the background, ahead of a job that is likely to come."""
        threading.Thread(target=self._workflows, daemon=True).start()

    def _begin(self, job_id: str) -> None:
        with self._database.write() as connection:
            attempt = Attempt(self._database, job_id, records.get(connection, job_id).attempt + 1)
            records.update(connection, job_id, attempt=attempt.number)
        self._workspace.features.process.launch()

        def start() -> None:
            with self._failing(attempt):
                self._workflows()(job_id, attempt.number)

        threading.Thread(target=start, daemon=True).start()

    def _workflows(self) -> Callable[[str, int], None]:
        # DBOS takes a second to load, which a client that only labels should not wait for.
        with self._launching:
            if self._start_workflow is None:
                from histoloop_server.orchestrator.jobs import workflow

                self._start_workflow = workflow.launch(self._workspace.folder, list(self._steps), self._run_step)
            return self._start_workflow

    def _run_step(self, name: str, job_id: str, number: int) -> bool:
        attempt = Attempt(self._database, job_id, number)
        with self._failing(attempt):
            self._steps[name](attempt)
            return True
        return False

    @contextlib.contextmanager
    def _failing(self, attempt: Attempt) -> Iterator[None]:
        with contextlib.suppress(Superseded):
            try:
                yield
            except Superseded:
                raise
            except Exception as error:
                self._end(attempt, str(explain(error)))

    def _train(self, attempt: Attempt) -> None:
        job = attempt.job()
        if job.kind == "train":
            training.train(self._states, attempt)
        elif job.kind == "predict" and job.files_failed < job.files:
            predicting.pin_draft(self._states, attempt)

    def _list(self, attempt: Attempt) -> None:
        job = attempt.job()
        if job.listed or job.kind == "train":
            return
        with self._database.read() as connection:
            rows = manifest.read(connection, job.project_id or "")
            pooled = images.every(connection, job.project_id) if job.project_id and (rows or not job.sources) else []
        if job.sources:
            items = list_inputs(job.sources, rows, pooled if job.kind == "add" else [])
        elif pooled:
            unfinished = "It has not been added to its end. Wait for that job or resume it, then try again."
            items = [
                Input(position, image.source).done(image)
                if image.complete
                else Input(position, image.source).failed(unfinished)
                for position, image in enumerate(pooled)
                if not image.retired
            ]
        else:
            raise InvalidInput("The project has no images yet. Add some first.")
        with attempt.write() as connection:
            records.add_inputs(connection, job, items)

    def _predict(self, attempt: Attempt) -> None:
        if (job := attempt.job()).predictor and job.files_failed < job.files:
            predicting.predict(self._workspace, attempt)

    def _conclude(self, attempt: Attempt) -> None:
        job = attempt.job()
        self._end(attempt, "No file could be used:" if job.files_failed == job.files and job.kind != "train" else "")

    def _end(self, attempt: Attempt, error: str) -> None:
        with attempt.write() as connection:
            records.update(connection, attempt.job_id, state="failed" if error else "succeeded", error=error)
        self._announce()

    def _announce(self) -> None:
        with self._ended:
            self._ended.notify_all()
