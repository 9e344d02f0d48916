"""The way in: `connect`, and the workspace that it opens."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from histoloop.access import Access
from histoloop.cells.job import DetectJob
from histoloop.cells.screening import Screening
from histoloop.errors import InvalidInput
from histoloop.job import AddJob, PredictJob, TableJob, TrainJob
from histoloop.model import Model
from histoloop.names import checked_name
from histoloop.project import Project
from histoloop.records import Encoder, EncoderInfo, Erasure, JobStatus, WorkerStatus
from histoloop.transport import messages
from histoloop.transport.connection import Connection, new_id
from histoloop.transport.link import LONG_TIMEOUT_S
from histoloop.transport.mirroring import mirrored
from histoloop.transport.uploading import send_encoder, send_sources, upload
from histoloop.v1 import access_pb2 as access
from histoloop.v1 import models_pb2 as models
from histoloop.v1 import orchestrator_pb2 as pb
from histoloop.v1 import reading_pb2 as reading
from histoloop.v1 import resources_pb2 as resources

_JOBS: Mapping[int, type[AddJob | TableJob | TrainJob]] = {
    resources.JOB_KIND_ADD: AddJob,
    resources.JOB_KIND_PREDICT: PredictJob,
    resources.JOB_KIND_EMBED: TableJob,
    resources.JOB_KIND_TRAIN: TrainJob,
    resources.JOB_KIND_DETECT: DetectJob,
}


def connect(
    workspace: messages.PathLike,
    *,
    token: str | None = None,
    annotator: str | None = None,
    ca: messages.PathLike | None = None,
) -> "Client":
    """Open a workspace.

    Args:
        workspace: A folder, which is created if need be and served by a child process that all its
            clients share; or a server's URL, such as "grpcs://host:443".
        token: For a URL. The default is the environment variable HISTOLOOP_TOKEN.
        annotator: The name under which this client's labels are recorded. The default is the token's, or for a
            folder "owner". Only an admin may use another.
        ca: For grpcs://, a PEM file of the site's own authority. The default is HISTOLOOP_TLS_CA.
    """
    with messages.arguments_of("connect"):
        if annotator is not None:
            checked_name("An annotator's name", annotator)
        connection = Connection(os.fspath(workspace), token, ca)
    return Client(connection, annotator or connection.caller)


@dataclass(frozen=True)
class Reader:
    """The holder of a token. `client` and `project` act with it, and `key` stands for name and project together."""

    client: "Client"
    project: Project
    name: str
    role: str
    key: str
    projects: list[str]

    @property
    def is_owner(self) -> bool:
        return self.role == "admin"


class Client:
    """A connection to a workspace. Use it in a `with` block, or call `close`. Threads may share it."""

    def __init__(self, connection: Connection, annotator: str) -> None:
        self._connection = connection
        self.annotator = annotator
        self.access = Access(connection, "")
        self.screening = Screening(connection, "")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Leave the workspace. Its server exits unless another client or a job still needs it."""
        self._connection.close()

    def create_project(
        self,
        name: str,
        classes: Sequence[str],
        *,
        strategy: str = "focus",
        strategy_options: Mapping[str, float | str] | None = None,
        learner: str = "frozen",
        learner_options: Mapping[str, float | str] | None = None,
        augment: Sequence[str] | None = None,
        gan_options: Mapping[str, float | str] | None = None,
        autoencoder_options: Mapping[str, float | str] | None = None,
        encoder: Encoder | messages.PathLike = "default",
        patch_size: int | None = None,
        mpp: float | None = None,
        seed: int = 0,
        quality_control: bool = True,
    ) -> Project:
        """Create a project. An encoder's first use on a machine downloads and converts it.

        Args:
            classes: At least two names. More can be added later.
            strategy: How patches are chosen, such as "focus", "focal", "entropy" or "random".
            learner: "frozen" fits a head to the encoder's embeddings; "end-to-end" trains a network on pixels.
            learner_options: The end-to-end network and its training, such as {"network": "two-scale"}.
            augment: Any of "rotate", "flip", "stain", "noise", and the CVAE-GAN's "reconstruct" and "sample".
                Unless given, the strategy chooses.
            encoder: A timm or Hugging Face name, a model's folder, an ONNX file, or an `Encoder`.
            patch_size: The side of a slide's patches in pixels; 224 unless given.
            mpp: The micrometres per pixel that slides are resampled to; 0.5 unless given.
            seed: The same seed, images and answers give the same picks.
            quality_control: Hold back patches that look like pen, blur, folds or glass.
        """
        if isinstance(classes, str):
            raise InvalidInput(f"classes is the one string {classes!r}. Give a list, such as ['tumour', 'stroma'].")
        augment = [augment] if isinstance(augment, str) else augment
        with messages.arguments_of("create_project"):
            request = pb.CreateProjectRequest(
                request_id=new_id(),
                name=name,
                classes=classes,
                strategy=strategy,
                strategy_options_json=json.dumps(dict(strategy_options or {})),
                learner=learner,
                learner_options_json=json.dumps(dict(learner_options or {})),
                augment=None if augment is None else pb.Augmentation(names=augment),
                gan_options_json=json.dumps(dict(gan_options or {})),
                autoencoder_options_json=json.dumps(dict(autoencoder_options or {})),
                encoder=self._encoder(encoder),
                patch_size_px=patch_size,
                mpp=mpp,
                seed=seed,
                skip_quality_control=not quality_control,
            )
        project = self._connection.call(lambda api: api.CreateProject, request, LONG_TIMEOUT_S).project
        messages.warn_about(project.encoder)
        return self._project(project)

    def create_cell_project(
        self,
        name: str,
        classes: Sequence[str],
        *,
        strategy: str = "focus",
        detector_options: Mapping[str, float | str] | None = None,
        grades: Mapping[str, str] | None = None,
        field_size: int = 256,
        mpp: float | None = None,
        seed: int = 0,
    ) -> Project:
        """Create a project whose classes are those of nuclei. Its loop is `project.cells`.

        Args:
            classes: One or more names. More can be added later.
            strategy: "focus" chooses fields by the detector's doubt and by rare classes, and "random" by chance.
            detector_options: The network and its training, such as {"network": "mask-rcnn"}.
            grades: "normal", "suspect" or "abnormal", by class. Not needed if all the classes are called so.
            field_size: The side of a slide's fields in pixels. A small image is one field.
            mpp: The micrometres per pixel that slides are resampled to, and that small images have; 0.5 unless given.
        """
        if isinstance(classes, str):
            raise InvalidInput(f"classes is the one string {classes!r}. Give a list, such as ['nucleus'].")
        with messages.arguments_of("create_cell_project"):
            options = json.dumps(dict(detector_options or {}))
            cells = resources.CellSettings(detector_options_json=options, strategy=strategy, grades=dict(grades or {}))
            request = pb.CreateProjectRequest(
                request_id=new_id(),
                name=name,
                classes=classes,
                cells=cells,
                patch_size_px=field_size,
                mpp=mpp,
                seed=seed,
            )
        return self._project(self._connection.call(lambda api: api.CreateProject, request, LONG_TIMEOUT_S).project)

    def project(self, name: str) -> Project:
        with messages.arguments_of("project"):
            request = pb.GetProjectRequest(project=name)
        return self._project(self._connection.call(lambda api: api.GetProject, request).project)

    def reader(self, token: str, project: str = "", headers: Sequence[tuple[str, str]] = ()) -> Reader:
        """Whose a token is, in that project or in its first. Raises `AccessDenied` if it is nobody's.

        Args:
            headers: Sent with each of the reader's calls, such as those of a trace.
        """
        with messages.arguments_of("reader"):
            request, own = reading.IdentifyReaderRequest(project=project), self._connection.as_holder(token, headers)
        reply = own.call(lambda api: api.IdentifyReader, request)
        client = Client(own, reply.name)
        return Reader(client, client._project(reply.project), reply.name, reply.role, reply.key, list(reply.projects))

    def projects(self) -> list[Project]:
        reply = self._connection.call(lambda api: api.ListProjects, pb.ListProjectsRequest())
        return [self._project(project) for project in reply.projects]

    def delete_project(self, name: str) -> None:
        """Delete a project and all its labels, for good."""
        with messages.arguments_of("delete_project"):
            request = pb.DeleteProjectRequest(request_id=new_id(), project=name)
        self._connection.call(lambda api: api.DeleteProject, request)

    def erase(self, patient: str, *, dry_run: bool, named_in: str = "") -> Erasure:
        """Erase a patient's images, labels, rows and results from every project, for good; or say what would go.

        Args:
            patient: As a manifest has it. For an image that has no patient, its source.
            named_in: The project whose manifest to look in, where projects number their patients differently.
        """
        with messages.arguments_of("erase"):
            request = access.ErasePatientRequest(
                request_id=new_id(), patient=patient, named_in=named_in, dry_run=dry_run
            )
        return mirrored(Erasure, self._connection.call(lambda api: api.ErasePatient, request, LONG_TIMEOUT_S))

    def import_model(self, path: messages.PathLike, *, project: str = "", name: str = "") -> Model:
        """Take in an archive that `Model.save` wrote. Nothing is downloaded, as it holds its encoder.

        Args:
            project: Created if need be. The default is the name of the project that the model came from.
            name: In place of the model's own.
        """
        with messages.arguments_of("import_model"):
            file, request = (
                Path(path).expanduser(),
                models.ImportModelRequest(request_id=new_id(), project=project, name=name),
            )
        request.upload_project = project if any(each.name == project for each in self.projects()) else ""
        request.sha256 = upload(self._connection, request.upload_project, file)
        try:
            reply = self._connection.call(lambda api: api.ImportModel, request, LONG_TIMEOUT_S)
        except InvalidInput as error:
            raise InvalidInput(f"{path} cannot be imported. {error}") from None
        return Model(self._connection, reply.project, reply.model)

    def encoder(self, encoder: Encoder | messages.PathLike = "default") -> EncoderInfo:
        """Describe an encoder, downloading and converting it if this machine has not yet."""
        with messages.arguments_of("encoder"):
            request = pb.DescribeEncoderRequest(encoder=self._encoder(encoder))
        reply = self._connection.call(lambda api: api.DescribeEncoder, request, LONG_TIMEOUT_S)
        return messages.encoder_info(reply.encoder)

    def embed(
        self,
        paths: messages.Paths,
        *,
        encoder: Encoder | messages.PathLike = "default",
        patch_size: int | None = None,
        mpp: float | None = None,
        slide_mpp: float | None = None,
    ) -> TableJob:
        """Start embedding images, with no project. The table has `source`, `x`, `y`, `size`, `embedding`, `id`.

        `encoder`, `patch_size` and `mpp` are as in `create_project`; `slide_mpp` is `Project.add`'s `mpp`.
        """
        with messages.arguments_of("embed"):
            request = pb.EmbedRequest(
                request_id=new_id(),
                sources=send_sources(self._connection, "", messages.sources(paths, slide_mpp)),
                encoder=self._encoder(encoder),
                patch_size_px=patch_size,
                mpp=mpp,
            )
        reply = self._connection.call(lambda api: api.Embed, request, LONG_TIMEOUT_S)
        messages.warn_about(reply.encoder)
        return TableJob(self._connection, reply.job)

    def job(self, job_id: str) -> AddJob | TableJob | TrainJob:
        """A job that was started earlier, by any client."""
        with messages.arguments_of("job"):
            request = pb.GetJobRequest(job_id=job_id)
        job = self._connection.call(lambda api: api.GetJob, request).job
        return _JOBS[job.kind](self._connection, job)

    def jobs(self, project: str = "") -> list[JobStatus]:
        """The jobs of the workspace or of the named project, newest first."""
        with messages.arguments_of("jobs"):
            request = pb.ListJobsRequest(project=project)
        pages = self._connection.pages(lambda api: api.ListJobs, request)
        return [messages.job_status(job) for page in pages for job in page.jobs]

    def strategies(self) -> dict[str, list[str]]:
        """Each strategy's name, with its learners."""
        reply = self._connection.call(lambda api: api.ListStrategies, pb.ListStrategiesRequest())
        return {each.name: list(each.learners) for each in reply.strategies}

    def workers(self) -> list[WorkerStatus]:
        """The device that each service really computes on."""
        reply = self._connection.call(lambda api: api.DescribeWorkers, pb.DescribeWorkersRequest())
        return [mirrored(WorkerStatus, worker) for worker in reply.workers]

    def _encoder(self, encoder: Encoder | messages.PathLike) -> resources.EncoderChoice:
        return send_encoder(self._connection, messages.encoder_choice(encoder, self._connection.is_embedded))

    def _project(self, project: resources.Project) -> Project:
        return Project(self._connection, project, self.annotator)
