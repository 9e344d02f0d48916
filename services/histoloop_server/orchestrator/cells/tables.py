"""A `detect` job's table, with a row for each nucleus."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from histoloop_server.arrays import Floats, Integers
from histoloop_server.nuclei import Nuclei
from histoloop_server.orchestrator.cells.detectors import Detector

if TYPE_CHECKING:
    import pyarrow as pa


def nuclei_table(
    detector: Detector, source: str, field_ids: Sequence[str], owners: Integers, nuclei: Nuclei, mpp: Floats
) -> "pa.Table":
    """`owners` are positions in `field_ids`, and `mpp` is level 0's across and down."""
    import pyarrow as pa

    def repeated(text: str) -> "pa.Array":
        return pa.repeat(pa.scalar(text, pa.string()), len(nuclei))

    offsets = np.concatenate([[0], 2 * np.cumsum(nuclei.sizes)]).astype(np.int32)
    suspicion = nuclei.presence * (nuclei.probabilities @ np.divide(detector.severities, 2))
    return pa.table(
        {
            "source": repeated(source),
            "x": nuclei.centres[:, 0],
            "y": nuclei.centres[:, 1],
            "label": pa.array(detector.classes, pa.string()).take(nuclei.classes),
            "confidence": nuclei.confidences(),
            **{f"p_{name}": nuclei.probabilities[:, i] for i, name in enumerate(detector.classes)},
            "suspicion": suspicion.astype(np.float32),
            "area_um2": pa.array((_areas(nuclei) * mpp.prod()).astype(np.float32), mask=nuclei.sizes == 0),
            "outline": pa.ListArray.from_arrays(offsets, nuclei.vertices.ravel()),
            "model": repeated(detector.name),
            "model_id": repeated(detector.id),
            "field": pa.array(field_ids, pa.string()).take(owners),
        }
    )


def _areas(nuclei: Nuclei) -> Floats:
    owners, ends = np.repeat(np.arange(len(nuclei)), nuclei.sizes), np.cumsum(nuclei.sizes)
    following, is_outline = np.arange(1, len(owners) + 1), nuclei.sizes > 0
    following[ends[is_outline] - 1] = (ends - nuclei.sizes)[is_outline]
    x, y = (nuclei.vertices - nuclei.centres[owners]).T
    return np.asarray(np.abs(np.bincount(owners, x * y[following] - y * x[following], len(nuclei))) / 2)
