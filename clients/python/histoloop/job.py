"""Work that runs on the server, and survives its restart."""

import time
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Generic, Protocol, Self, TypeVar

from histoloop.errors import InputWarning, JobFailed, Timeout
from histoloop.exchange.extra import needing_files_extra
from histoloop.pictures import Pictures
from histoloop.progress import wants_progress
from histoloop.records import AddResult, JobInput, JobStatus, ManifestReport
from histoloop.transport import messages
from histoloop.transport.connection import Connection, new_id
from histoloop.transport.link import LONG_TIMEOUT_S
from histoloop.transport.uploading import send_sources
from histoloop.v1 import orchestrator_pb2 as pb
from histoloop.v1 import resources_pb2 as resources

if TYPE_CHECKING:
    import grpc
    import pyarrow as pa

    from histoloop.exchange.results import Results
    from histoloop.v1.orchestrator_pb2_grpc import OrchestratorServiceStub

Result = TypeVar("Result")
_MOST_NAMED = 20


class Job(ABC, Generic[Result]):
    def __init__(self, connection: Connection, job: resources.Job) -> None:
        self._connection = connection
        self.id = job.id

    def __repr__(self) -> str:
        return f"<histoloop job {self.id}>"

    def status(self, wait_s: float = 0) -> JobStatus:
        """Where the job stands, after waiting up to `wait_s` for it to end."""
        request = pb.GetJobRequest(job_id=self.id, wait_s=wait_s)
        return messages.job_status(self._connection.call(lambda api: api.GetJob, request).job)

    def inputs(self) -> list[JobInput]:
        """Every file of the job, with its outcome."""
        return self._inputs(resources.OUTCOME_UNSPECIFIED)

    def failures(self) -> list[JobInput]:
        """The files that could not be read, each with its cause."""
        return self._inputs(resources.OUTCOME_FAILED)

    def cancel(self) -> None:
        """Stop the job. What it has finished is kept."""
        self._connection.call(lambda api: api.CancelJob, pb.CancelJobRequest(request_id=new_id(), job_id=self.id))

    def resume(self) -> Self:
        """Continue a cancelled or failed job, and try its failed files again."""
        self._connection.call(lambda api: api.ResumeJob, pb.ResumeJobRequest(request_id=new_id(), job_id=self.id))
        return self

    def wait(self, timeout_s: float | None = None, *, progress: bool | None = None) -> Result:
        """Wait for the result, with a progress bar in a terminal or a notebook.

        Files that failed, and predicted slides that are unlike all that the model knows, are warned of with
        `InputWarning`.

        Raises:
            JobFailed: No file succeeded, or the job was cancelled.
            Timeout: `timeout_s` passed. The job goes on.
        """
        self.finish(timeout_s, progress=progress)
        return self.result()

    def finish(self, timeout_s: float | None = None, *, progress: bool | None = None) -> JobStatus:
        """As `wait`, without fetching the result."""
        status = self._follow(timeout_s, progress)
        if status.state == "cancelled":
            raise JobFailed(f"Job {self.id} was cancelled. resume() continues it.")
        failed = _listing(self.failures()) if status.files_failed else ""
        if status.state == "failed":
            raise JobFailed(status.error + failed)
        if failed:
            summary = f"{status.files_failed} of {status.files} files were left out:"
            warnings.warn(summary + failed, InputWarning, stacklevel=3)
        if status.warning:
            warnings.warn(status.warning, InputWarning, stacklevel=3)
        return status

    @abstractmethod
    def result(self) -> Result:
        """Of a job that has finished."""

    def _follow(self, timeout_s: float | None, progress: bool | None) -> JobStatus:
        from tqdm import tqdm

        if progress is None:
            progress = wants_progress()
        with messages.arguments_of("wait"):
            deadline = time.monotonic() + (float("inf") if timeout_s is None else timeout_s)
        told = {""}
        layout = "{desc} {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"
        with tqdm(total=1, bar_format=layout, disable=not progress, delay=0.5, miniters=0, smoothing=0) as bar:
            while True:
                status = self.status(wait_s=max(0, min(0.25 if progress else 2, deadline - time.monotonic())))
                counts = f": {status.files:,} files, {status.patches:,} patches" if status.files else ""
                bar.desc = status.kind + counts
                bar.update(status.progress - bar.n)
                if status.state != "running":
                    return status
                if status.warning not in told:
                    told.add(status.warning)
                    warnings.warn(status.warning, RuntimeWarning, stacklevel=4)
                if time.monotonic() >= deadline:
                    raise Timeout(f"Job {self.id} is {status.progress:.0%} done and goes on. Wait for it again.")

    def _inputs(self, outcome: resources.Outcome.ValueType) -> list[JobInput]:
        request = pb.ListJobInputsRequest(job_id=self.id, outcome=outcome)
        pages = self._connection.pages(lambda api: api.ListJobInputs, request)
        return [messages.job_input(item) for page in pages for item in page.inputs]


class AddJob(Job[AddResult]):
    def __init__(
        self, connection: Connection, job: resources.Job, check_manifest: Callable[[], ManifestReport] | None = None
    ) -> None:
        super().__init__(connection, job)
        self._check_manifest = check_manifest

    def result(self) -> AddResult:
        inputs = self.inputs()
        added = [item for item in inputs if item.outcome == "done"]
        return AddResult(
            images=len(added),
            patches=sum(item.patches for item in added),
            duplicates=[item for item in inputs if item.outcome == "duplicate"],
            failures=[item for item in inputs if item.outcome == "failed"],
            manifest=self._check_manifest() if self._check_manifest else None,
        )


class TrainJob(Job[None]):
    """It keeps checkpoints, so after a cancellation or a crash it goes on where it was."""

    def result(self) -> None:
        """The project has the network."""


class TableJob(Job["pa.Table"]):
    """A job whose result has a row per patch: predictions or embeddings. The methods below need it finished."""

    def result(self) -> "pa.Table":
        return messages.joined(self.pages())

    def pages(self) -> Iterator["pa.Table"]:
        """The table in parts, for one that is too large to hold whole."""
        request = pb.ReadJobResultRequest(job_id=self.id)
        for page in self._connection.pages(lambda api: api.ReadJobResult, request):
            yield messages.table(page.parquet)

    def delete(self) -> None:
        """With its results, and the uploads that nothing else needs."""
        self._connection.call(lambda api: api.DeleteJob, pb.DeleteJobRequest(request_id=new_id(), job_id=self.id))

    def export(self, path: messages.PathLike, format: str | None = None) -> list[Path]:
        """Write the table, and return what was written.

        Args:
            format: "csv" or "parquet" for a file, where its name does not say. For a folder: "geojson" (QuPath's) or
                "folders" (one of pictures for each class) for predictions, and "hdf5" for embeddings.
        """
        with needing_files_extra():
            from histoloop.exchange.exports import export

            return export(self._results(), Path(path), format)

    def _results(self) -> "Results":
        from histoloop.exchange.results import Results

        images = [item.image for item in self._inputs(resources.OUTCOME_DONE) if item.image]
        return Results(self.pages, images, Pictures(self._connection, self.status().project, self.id))


class SummarisedJob(TableJob):
    def slides(self) -> "pa.Table":
        """A row per image."""
        return self._summary("slides")

    def cases(self) -> "pa.Table":
        """As `slides`, summed over each patient's images."""
        return self._summary("cases")

    def _summary(self, kind: str) -> "pa.Table":
        request = pb.ReadJobResultRequest(job_id=self.id, summary=kind)
        return messages.table(self._connection.call(lambda api: api.ReadJobResult, request).parquet)


class PredictJob(SummarisedJob):
    """`slides` says what each image is made of, how much could not be called, and its predicted label."""

    def save_maps(
        self, folder: messages.PathLike, layers: Sequence[str] = ("classes", "uncertainty"), format: str = "png"
    ) -> list[Path]:
        """Draw maps of each predicted slide, and return their paths.

        Args:
            layers: Any of "classes", "uncertainty", "epistemic", "aleatoric", "outlier" and "acquisition".
            format: "png" for a picture with a legend and a scale bar, or "ome.tif" for a pyramid of the values.
        """
        with needing_files_extra():
            from histoloop.maps import save_maps

            return save_maps(self._results(), Path(folder), layers, format)


def predict(
    connection: Connection, project: str, model: str, paths: messages.Paths | None, mpp: float | None
) -> PredictJob:
    with messages.arguments_of("predict"):
        sources = [] if paths is None else messages.sources(paths, mpp)
    request = pb.PredictRequest(
        request_id=new_id(), project=project, sources=send_sources(connection, project, sources), model=model
    )
    return PredictJob(connection, connection.call(lambda api: api.Predict, request).job)


class _MayBeStale(Protocol):
    allow_stale: bool


class _MaybeTraining(Protocol):
    @property
    def training(self) -> resources.Job: ...


Request = TypeVar("Request", bound=_MayBeStale)
Reply = TypeVar("Reply", bound=_MaybeTraining)


def once_trained(
    connection: Connection,
    method: Callable[["OrchestratorServiceStub"], "grpc.UnaryUnaryMultiCallable[Request, Reply]"],
    request: Request,
) -> Reply:
    """Makes a call, and again after any training that it has to wait for."""
    while (reply := connection.call(method, request, LONG_TIMEOUT_S)).training.id:
        TrainJob(connection, reply.training).wait()
        # Others may have labelled during the training, and could keep us waiting for ever.
        request.allow_stale = True
    return reply


def _listing(failures: list[JobInput]) -> str:
    lines = [f"\n  {item.source}: {item.message}" for item in failures[:_MOST_NAMED]]
    if len(failures) > _MOST_NAMED:
        lines.append(f"\n  and {len(failures) - _MOST_NAMED} more, which the job's failures() lists")
    return "".join(lines)
