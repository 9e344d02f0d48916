"""A project: the loop of adding images, labelling the patches that it proposes, and predicting."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from histoloop.job import AddJob, TableJob
from histoloop.patch import Batch, Patch
from histoloop.records import ProjectStatus
from histoloop.transport import messages
from histoloop.transport.connection import Connection, new_id
from histoloop.v1 import orchestrator_pb2 as pb
from histoloop.v1 import resources_pb2 as resources

if TYPE_CHECKING:
    import pyarrow as pa


class Project:
    """Made by `Client.create_project` or `Client.project`."""

    def __init__(self, connection: Connection, project: resources.Project, annotator: str) -> None:
        self._connection = connection
        self._annotator = annotator
        self.name = project.name
        self.strategy = project.strategy
        self.strategy_options = dict(project.strategy_options)
        self.learner = project.learner
        self.encoder = messages.encoder_info(project.encoder)
        self.patch_size = project.patch_size_px
        self.mpp = project.mpp
        self.seed = project.seed

    def __repr__(self) -> str:
        return f"<histoloop project {self.name!r}>"

    @property
    def classes(self) -> list[str]:
        reply = self._connection.call(lambda api: api.GetProject, pb.GetProjectRequest(project=self.name))
        return [item.name for item in reply.project.classes]

    def add_class(self, name: str) -> None:
        with messages.arguments_of("add_class"):
            request = pb.AddClassRequest(request_id=new_id(), project=self.name, name=name)
        self._connection.call(lambda api: api.AddClass, request)

    def rename_class(self, name: str, new_name: str) -> None:
        with messages.arguments_of("rename_class"):
            request = pb.RenameClassRequest(request_id=new_id(), project=self.name, name=name, new_name=new_name)
        self._connection.call(lambda api: api.RenameClass, request)

    def add(self, paths: messages.Paths, *, mpp: float | None = None) -> AddJob:
        """Start adding slides, images or folders of them to the pool. Labelling need not wait for the end.

        Args:
            mpp: Micrometres per level-0 pixel. It overrides the scale of a file that is named in `paths`;
                within a folder it applies only to the files that state none.
        """
        with messages.arguments_of("add"):
            sources = messages.sources(paths, mpp)
        request = pb.AddImagesRequest(request_id=new_id(), project=self.name, sources=sources)
        return AddJob(self._connection, self._connection.call(lambda api: api.AddImages, request).job)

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
        return self._batch(self._connection.call(lambda api: api.NextBatch, request).patches)

    def label(self, answers: Mapping[str, str] | Mapping[Patch, str], *, suggestion_shown: bool = False) -> None:
        """Record answers, all or none: a class name, `ARTIFACT` or `UNSURE` for each patch or patch id.

        They are on disk when this returns. A later answer about a patch replaces your earlier one.
        """
        with messages.arguments_of("label"):
            request = pb.SubmitLabelsRequest(
                request_id=new_id(),
                project=self.name,
                answers=[pb.Answer(patch_id=_id(patch), answer=answer) for patch, answer in answers.items()],
                annotator=self._annotator,
                suggestion_shown=suggestion_shown,
            )
        self._connection.call(lambda api: api.SubmitLabels, request)

    def undo(self, *patches: Patch | str) -> None:
        """Take back your latest answer about each patch. Your answer before that, if any, stands again."""
        with messages.arguments_of("undo"):
            request = pb.UndoLabelsRequest(
                request_id=new_id(), project=self.name, patch_ids=map(_id, patches), annotator=self._annotator
            )
        self._connection.call(lambda api: api.UndoLabels, request)

    def labels(self) -> "pa.Table":
        """Each annotator's current answers, oldest first: `source`, `x`, `y`, `size`, `label`, `annotator`, `id`."""
        import pyarrow as pa

        pages = self._connection.pages(lambda api: api.ListLabels, pb.ListLabelsRequest(project=self.name))
        labels = [label for page in pages for label in page.labels]
        patches = self._batch(label.patch for label in labels)
        return pa.table(
            {
                "source": pa.array([patch.source for patch in patches], pa.string()),
                "x": pa.array([patch.x for patch in patches], pa.int32()),
                "y": pa.array([patch.y for patch in patches], pa.int32()),
                "size": pa.array([patch.size for patch in patches], pa.int32()),
                "label": pa.array([label.answer for label in labels], pa.string()),
                "annotator": pa.array([label.annotator for label in labels], pa.string()),
                "id": pa.array([patch.id for patch in patches], pa.string()),
            }
        )

    def patches(self) -> "pa.Table":
        """The whole pool, labelled or not: `source`, `x`, `y`, `size`, `id`."""
        pages = self._connection.pages(lambda api: api.ListPatches, pb.ListPatchesRequest(project=self.name))
        return messages.joined(messages.table(page.parquet) for page in pages)

    def predict(self, paths: messages.Paths | None = None, *, mpp: float | None = None) -> TableJob:
        """Start predicting every patch of some images, or of the pool. It adds nothing to the pool.

        The job's table has `source`, `x`, `y`, `size`, `label`, `p_<class>`, `epistemic`, `aleatoric`,
        `outlier` and `id`. `mpp` is as in `add`.
        """
        with messages.arguments_of("predict"):
            sources = [] if paths is None else messages.sources(paths, mpp)
        request = pb.PredictRequest(request_id=new_id(), project=self.name, sources=sources)
        return TableJob(self._connection, self._connection.call(lambda api: api.Predict, request).job)

    def similar(self, patch: Patch | str, count: int = 20) -> Batch:
        """The pool's patches that look most like this one, each with the score `similarity`."""
        with messages.arguments_of("similar"):
            request = pb.FindSimilarRequest(project=self.name, patch_id=_id(patch), count=count)
        return self._batch(self._connection.call(lambda api: api.FindSimilar, request).patches)

    def outliers(self, count: int = 20) -> Batch:
        """The patches that look least like the rest of the pool, each with the score `knn_distance`."""
        with messages.arguments_of("outliers"):
            request = pb.FindOutliersRequest(project=self.name, count=count)
        return self._batch(self._connection.call(lambda api: api.FindOutliers, request).patches)

    def status(self) -> ProjectStatus:
        request = pb.GetProjectStatusRequest(project=self.name)
        reply = self._connection.call(lambda api: api.GetProjectStatus, request)
        order = [*self.classes, *sorted(reply.counts)]
        counts = {answer: reply.counts[answer] for answer in order}
        return ProjectStatus(reply.images, reply.patches, reply.answered, counts, reply.disputed)

    def _batch(self, patches: Iterable[resources.Patch]) -> Batch:
        return Batch(
            Patch(p.id, p.source, p.x, p.y, p.width, p.height, p.predicted or None, dict(p.scores), self._read)
            for p in patches
        )

    def _read(self, patch_ids: Sequence[str]) -> Sequence[bytes]:
        request = pb.ReadPatchesRequest(project=self.name, patch_ids=patch_ids)
        return self._connection.call(lambda api: api.ReadPatches, request).pngs


def _id(patch: Patch | str) -> str:
    return patch.id if isinstance(patch, Patch) else patch
