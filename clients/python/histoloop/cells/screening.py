"""Has the server compare the models of patients."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from histoloop.transport.connection import Connection
from histoloop.transport.link import LONG_TIMEOUT_S
from histoloop.v1 import nuclei_pb2 as pb

if TYPE_CHECKING:
    import pyarrow as pa

    from histoloop.cells.comparison import Comparison


class Screening:
    """Models from counts of cells to a result for each patient."""

    def __init__(self, connection: Connection, project: str) -> None:
        self._connection, self._project = connection, project

    def compare(
        self,
        counts: "pa.Table",
        *,
        positive: str | Sequence[str] | None = None,
        sensitivity: float = 0.95,
        prevalence: float = 0.05,
        least_cells: int = 5000,
        seed: int = 0,
    ) -> "Comparison":
        """Cross-validate four models. Only numbers are sent, and nothing is stored.

        Args:
            counts: `patient`, `age`, `normal`, `suspect`, `abnormal` and `label`, as from `DetectJob.cases` or
                `histoloop.read_counts`.
            positive: The labels that are positive, unless they say so themselves.
            sensitivity: The share of positive patients that the threshold is to catch.
            prevalence: The share of positive patients where it will screen, for the predictive values.
            least_cells: With fewer, a patient who is not positive is unsatisfactory.
        """
        from histoloop.cells.comparison import Comparison, Settings, prepared
        from histoloop.transport.tensors import pack

        settings = Settings(sensitivity, prevalence, least_cells, seed)
        features, is_positive, groups = prepared(counts, positive)
        patients = pb.Patients(
            features=pack(features),
            is_positive=pack(is_positive.astype("u1")),
            groups=pack(groups.astype("i8")),
            settings_json=settings.to_json(),
        )
        request = pb.ComparePatientModelsRequest(project=self._project, patients=patients)
        reply = self._connection.call(lambda api: api.ComparePatientModels, request, LONG_TIMEOUT_S)
        return Comparison.from_json(reply.comparison_json)
