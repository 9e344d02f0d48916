"""A project: the loop of adding images, labelling the patches that it proposes, and predicting."""

import json
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence

from histoloop.access import Access
from histoloop.cells.cells import Cells
from histoloop.cells.screening import Screening
from histoloop.cohort import Cohort
from histoloop.errors import InputWarning, InvalidInput
from histoloop.generated import GeneratedPatch
from histoloop.insight import Insight
from histoloop.job import PredictJob, TableJob, TrainJob, once_trained, predict
from histoloop.ledger import Ledger
from histoloop.model import Model
from histoloop.patch import Batch, Patch, id_of
from histoloop.pictures import MOST_AT_ONCE
from histoloop.readers import Readers, submit
from histoloop.records import HeldOut, ProjectStatus
from histoloop.study import Study
from histoloop.transport import messages
from histoloop.transport.connection import Connection, new_id
from histoloop.transport.link import LONG_TIMEOUT_S
from histoloop.transport.mirroring import mirrored
from histoloop.transport.uploading import send_sources
from histoloop.v1 import models_pb2 as models
from histoloop.v1 import orchestrator_pb2 as pb
from histoloop.v1 import reading_pb2 as reading
from histoloop.v1 import resources_pb2 as resources

_MOST_SAMPLES = 10_000


class Project(Cohort):
    """Made by `Client.create_project` or `Client.project`."""

    def __init__(self, connection: Connection, project: resources.Project, annotator: str) -> None:
        super().__init__(connection, project.name, annotator)
        self.readers = Readers(connection, project.name, annotator)
        self.insight = Insight(connection, project.name)
        self.access = Access(connection, project.name)
        self.ledger = Ledger(connection, project.name)
        self.study = Study(connection, project.name)
        self.is_about_cells = project.HasField("cells")
        self.cells = Cells(connection, self, annotator, project.cells)
        self.screening = Screening(connection, project.name)
        self.strategy = project.strategy
        self.strategy_options = json.loads(project.strategy_options_json)
        self.learner = project.learner
        self.learner_options = json.loads(project.learner_options_json)
        self.augment = list(project.augment)
        self.gan_options = json.loads(project.gan_options_json)
        self.autoencoder_options = json.loads(project.autoencoder_options_json)
        self.encoder = messages.encoder_info(project.encoder)
        self.patch_size = project.patch_size_px
        self.mpp = project.mpp
        self.seed = project.seed
        self.quality_control = project.quality_control

    def __repr__(self) -> str:
        return f"<histoloop project {self.name!r}>"

    def add_class(self, name: str) -> None:
        with messages.arguments_of("add_class"):
            request = pb.AddClassRequest(request_id=new_id(), project=self.name, name=name)
        self._connection.call(lambda api: api.AddClass, request)

    def rename_class(self, name: str, new_name: str) -> None:
        with messages.arguments_of("rename_class"):
            request = pb.RenameClassRequest(request_id=new_id(), project=self.name, name=name, new_name=new_name)
        self._connection.call(lambda api: api.RenameClass, request)

    def order_classes(self, names: Sequence[str]) -> None:
        """Say that these classes are steps of a scale, lowest first. Evaluations then have a quadratic kappa too."""
        with messages.arguments_of("order_classes"):
            request = pb.OrderClassesRequest(project=self.name, names=[names] if isinstance(names, str) else names)
        self._connection.call(lambda api: api.OrderClasses, request)

    def next_batch(self, size: int = 20, *, fresh: bool = True) -> Batch:
        """The patches most worth labelling now. Empty only when every patch has an answer.

        They are leased to this client, so the next call offers others while any are left.

        Args:
            fresh: Wait for a model that knows every label. If False, answer at once from the last model.
        """
        with messages.arguments_of("next_batch"):
            request = pb.NextBatchRequest(
                request_id=new_id(),
                project=self.name,
                size=size,
                annotator=self._annotator,
                client_id=self._connection.client_id,
                allow_stale=not fresh,
            )

        def ask(trained: bool) -> pb.NextBatchResponse:
            # Others may have labelled during the training, and could keep us waiting for ever.
            request.allow_stale |= trained
            return self._connection.call(lambda api: api.NextBatch, request, LONG_TIMEOUT_S)

        return self._batch(ask)

    def next_reads(self, size: int = 20, *, queue: str = "training") -> Batch:
        """Patches to read blind: they have no `source`, `predicted` or `scores`.

        They are `next_batch(fresh=False)`'s, with `readers.shares()` of second reads and repeats hidden among them.
        Their ids tell the server which is which.

        Args:
            queue: "validation" or "test" for the next of a random sample of those held-out cases. Answer them all.
        """
        with messages.arguments_of("next_reads"):
            request = reading.NextReadsRequest(
                request_id=new_id(),
                project=self.name,
                size=size,
                annotator=self._annotator,
                client_id=self._connection.client_id,
                queue=queue,
            )
        return self._batch(lambda _: self._connection.call(lambda api: api.NextReads, request, LONG_TIMEOUT_S))

    def label(
        self, answers: Mapping[str, str] | Mapping[Patch, str], *, suggestion_shown: bool = False, receipt: str = ""
    ) -> None:
        """Record answers, all or none: a class name, `ARTIFACT` or `UNSURE` for each patch or patch id.

        They are on disk when this returns. A later answer about a patch replaces your earlier one.

        Args:
            receipt: Your own name for this call, for `take_back`. A later call with the same one does nothing.
        """
        submit(self._connection, self.name, self._annotator, answers, receipt, suggestion_shown=suggestion_shown)

    def undo(self, *patches: Patch | str) -> None:
        """Take back your latest answer about each patch. Your answer before that, if any, stands again."""
        with messages.arguments_of("undo"):
            request = pb.UndoLabelsRequest(
                request_id=new_id(), project=self.name, patch_ids=map(id_of, patches), annotator=self._annotator
            )
        self._connection.call(lambda api: api.UndoLabels, request)

    def take_back(self, receipt: str) -> None:
        """Take back all that you recorded under a receipt."""
        with messages.arguments_of("take_back"):
            request = reading.TakeBackRequest(
                request_id=new_id(), project=self.name, annotator=self._annotator, receipt=receipt
            )
        self._connection.call(lambda api: api.TakeBack, request)

    def predict(self, paths: messages.Paths | None = None, *, mpp: float | None = None) -> PredictJob:
        """Start predicting every patch of some images, or of the pool, with the draft. It adds nothing to the pool.

        The job's table has `source`, `x`, `y`, `size`, `label`, `p_<class>`, `epistemic`, `aleatoric`, `outlier`,
        `acquisition`, `strangeness`, `doubt`, `model`, `model_id` and `id`. `mpp` is as in `add`.
        """
        return predict(self._connection, self.name, "", paths, mpp)

    def freeze(self, name: str, *, description: str = "", least_confidence: float | None = None) -> Model:
        """Keep a model that knows every label so far. If the manifest has slide labels, it learns those too.

        Args:
            description: For its card: what it is for.
            least_confidence: A patch whose likeliest class has less than this is left uncalled; 0.6 unless given.
        """
        with messages.arguments_of("freeze"):
            request = models.FreezeModelRequest(
                request_id=new_id(),
                project=self.name,
                name=name,
                description=description,
                least_confidence=least_confidence,
            )
        return Model(
            self._connection, self.name, once_trained(self._connection, lambda api: api.FreezeModel, request).model
        )

    def model(self, name: str) -> Model:
        if not name:
            raise InvalidInput("No model was named. models() lists the frozen ones.")
        return self._models(name)[0]

    def models(self) -> list[Model]:
        """The frozen ones, oldest first."""
        return self._models("")

    def embed(self, paths: messages.Paths | None = None, *, mpp: float | None = None) -> TableJob:
        """As `predict`, for this project's embeddings: `source`, `x`, `y`, `size`, `embedding` and `id`."""
        with messages.arguments_of("embed"):
            sources = [] if paths is None else messages.sources(paths, mpp)
        request = pb.EmbedRequest(
            request_id=new_id(), project=self.name, sources=send_sources(self._connection, self.name, sources)
        )
        return TableJob(self._connection, self._connection.call(lambda api: api.Embed, request).job)

    def similar(self, patch: Patch | str, count: int = 20, *, fresh: bool = True, unanswered: bool = False) -> Batch:
        """The pool's patches, or its `unanswered` ones, that look most like this one, with the score `similarity`."""
        with messages.arguments_of("similar"):
            request = pb.FindSimilarRequest(
                project=self.name, patch_id=id_of(patch), count=count, allow_stale=not fresh, unanswered=unanswered
            )
        return self._batch(lambda _: self._connection.call(lambda api: api.FindSimilar, request))

    def outliers(self, count: int = 20) -> Batch:
        """The patches that look least like the rest of the pool, each with the score `knn_distance`."""
        with messages.arguments_of("outliers"):
            request = pb.FindOutliersRequest(project=self.name, count=count)
        return self._batch(lambda _: self._connection.call(lambda api: api.FindOutliers, request))

    def train(self, network: str = "model") -> TrainJob:
        """Start bringing the "model", the "gan" or the "autoencoder" up to date with the labels.

        Whatever needs one does this itself. Call it to work on meanwhile, or to be able to cancel.
        """
        with messages.arguments_of("train"):
            request = pb.TrainRequest(request_id=new_id(), project=self.name, network=network)
        return TrainJob(self._connection, self._connection.call(lambda api: api.Train, request).job)

    def reconstruct(self, patches: Iterable[Patch | str], *, network: str = "gan") -> list[GeneratedPatch]:
        """The pool's patches as the "gan" or the "autoencoder" redraws them, after training it if need be."""
        with messages.arguments_of("reconstruct"):
            ids = [*map(id_of, [patches] if isinstance(patches, Patch | str) else patches)]
        if network not in ("gan", "autoencoder"):
            raise InvalidInput(f"There is no network {network!r} that reconstructs. Choose gan or autoencoder.")
        self.train(network).wait()
        made: list[resources.GeneratedPatch] = []
        for start in range(0, len(ids), MOST_AT_ONCE):
            some = ids[start : start + MOST_AT_ONCE]
            request = pb.ReconstructPatchesRequest(project=self.name, patch_ids=some, network=network)
            made += self._connection.call(lambda api: api.ReconstructPatches, request).patches
        return [GeneratedPatch(each.label or None, id_, each.png) for each, id_ in zip(made, ids, strict=True)]

    def generate(self, label: str, count: int = 8, *, seed: int = 0) -> list[GeneratedPatch]:
        """New patches of a class, drawn from the CVAE-GAN, after training it if need be."""
        with messages.arguments_of("generate"):
            request = pb.GeneratePatchesRequest(project=self.name, label=label, seed=seed, count=count)
        if label not in self.classes or not 1 <= count <= _MOST_SAMPLES:
            raise InvalidInput(
                f"{count} patches of {label!r} were asked for. Ask for 1 to {_MOST_SAMPLES:,} of a class: "
                f"{', '.join(self.classes)}."
            )
        self.train("gan").wait()
        made: list[resources.GeneratedPatch] = []
        while len(made) < count:
            request.first, request.count = len(made), min(MOST_AT_ONCE, count - len(made))
            made += self._connection.call(lambda api: api.GeneratePatches, request).patches
        return [GeneratedPatch(label, None, each.png) for each in made]

    def status(self) -> ProjectStatus:
        request = pb.GetProjectStatusRequest(project=self.name, annotator=self._annotator)
        reply = self._connection.call(lambda api: api.GetProjectStatus, request)
        order = [*self.classes, *sorted(reply.counts)]
        counts, own = ({answer: each[answer] for answer in order} for each in (reply.counts, reply.own_counts))
        held_out = {split: mirrored(HeldOut, each) for split, each in sorted(reply.held_out.items(), reverse=True)}
        return ProjectStatus(reply.images, reply.patches, reply.answered, counts, reply.disputed, own, held_out)

    def _models(self, name: str) -> list[Model]:
        with messages.arguments_of("model"):
            request = models.ListModelsRequest(project=self.name, model=name)
        found = self._connection.call(lambda api: api.ListModels, request).models
        return [Model(self._connection, self.name, each) for each in found]

    def _batch(
        self,
        ask: Callable[
            [bool], pb.NextBatchResponse | reading.NextReadsResponse | pb.FindSimilarResponse | pb.FindOutliersResponse
        ],
    ) -> Batch:
        """`ask` is told whether a model has been trained for it."""
        reply = ask(False)
        if reply.patches and (problem := getattr(reply, "warning", "")):
            warnings.warn(f"This batch is from an old model, as training failed: {problem}", InputWarning, 3)
        while reply.HasField("training"):
            TrainJob(self._connection, reply.training).wait()
            reply = ask(True)
        return Batch(
            Patch(
                p.id,
                p.source,
                p.x,
                p.y,
                p.width,
                p.height,
                p.predicted or None,
                dict(p.scores),
                p.model or None,
                self.pictures.patches,
            )
            for p in reply.patches
        )
