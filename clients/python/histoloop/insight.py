"""Quick tables about a project's labels and pool. They take the last model, and never wait for a newer one."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from histoloop.job import TrainJob
from histoloop.records import ImageInfo
from histoloop.transport import messages
from histoloop.transport.connection import Connection
from histoloop.v1 import reading_pb2 as pb

if TYPE_CHECKING:
    import pyarrow as pa


@dataclass(frozen=True)
class Insight:
    """`Project.insight`."""

    _connection: Connection
    _project: str

    def review(self, annotator: str = "") -> "pa.Table":
        """One annotator's answers or everyone's, the most suspect first.

        It has `id`, `annotator` and `label`. A head that never saw the patch gives `suggested`, and `suspicion` is one
        minus its probability of the label. `repeated_as` is the reader's other answer when the patch came again.
        Among everyone's answers, `standing` marks those that are "disputed" or "overruled".
        """
        return read_report(self._connection, self._project, pb.REPORT_REVIEW, annotator=annotator)

    def examples(self) -> "pa.Table":
        """The first few patches of each class: `id` and `label`."""
        return read_report(self._connection, self._project, pb.REPORT_EXAMPLES)

    def learning_curve(self) -> "pa.Table":
        """`balanced_accuracy`, cross-validated on the first so many `labels`.

        Those were chosen for being hard, so it does not estimate the accuracy on a slide.
        """
        return read_report(self._connection, self._project, pb.REPORT_LEARNING_CURVE)

    def scores(self, image: ImageInfo | str) -> "pa.Table":
        """As `Project.predict`, for one image of the pool or its id."""
        image_id = image.id if isinstance(image, ImageInfo) else image
        return read_report(self._connection, self._project, pb.REPORT_SCORES, image_id=image_id)

    def image_ranking(self) -> "pa.Table":
        """`image_id`, `source`, `patches` and the mean `uncertainty` of a sample of them, the highest first."""
        return read_report(self._connection, self._project, pb.REPORT_IMAGE_RANKING)

    def embedding_map(self) -> "pa.Table":
        """As `Project.predict`, for a sample of the pool, with its places in a t-SNE: `map_x` and `map_y`."""
        return read_report(self._connection, self._project, pb.REPORT_EMBEDDING_MAP)


def read_report(
    connection: Connection,
    project: str,
    report: pb.Report.ValueType,
    annotator: str = "",
    image_id: str = "",
    split: str = "",
) -> "pa.Table":
    with messages.arguments_of("insight"):
        request = pb.ReadReportRequest(
            project=project, report=report, annotator=annotator, image_id=image_id, split=split
        )
    while (reply := connection.call(lambda api: api.ReadReport, request)).HasField("training"):
        TrainJob(connection, reply.training).wait()
    return messages.table(reply.parquet)
