"""A prediction's tables of slides and of cases."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from histoloop_server.arrays import Floats, Integers, Mask
from histoloop_server.orchestrator.cases import case_key
from histoloop_server.orchestrator.frozen import summaries
from histoloop_server.orchestrator.frozen.predictor import DOUBTS, Predictor
from histoloop_server.orchestrator.frozen.summaries import Summaries
from histoloop_server.orchestrator.images import Image
from histoloop_server.orchestrator.loop.model import naming
from histoloop_server.orchestrator.manifest import Row
from histoloop_server.orchestrator.study import columns
from histoloop_server.regression import softmax_regression

if TYPE_CHECKING:
    import pyarrow as pa

_MOST_NAMED = 10


class SummaryTables:
    """`limit` is the median strangeness above which a slide is unlike the training cases. Tiles are not judged so."""

    def __init__(self, predictor: Predictor, images: Sequence[Image], found: Summaries, limit: float) -> None:
        self._predictor, self._images, self._found = predictor, images, found
        self._areas = summaries.patch_areas(predictor.project, images)
        self._is_unlike: Mask = ~np.isnan(self._areas) & (found.strangeness > limit)
        self._probabilities = np.full((len(images), len(predictor.slide_labels)), np.nan)
        if predictor.slide_labels:
            # A slide with no tissue that could be called gets no label.
            rows = ~np.isnan(self._areas) & found.counts[:, : -len(DOUBTS)].any(axis=1)
            features = summaries.features(found.counts[rows], self._areas[rows])
            self._probabilities[rows] = softmax_regression(np.array(predictor.slide_weights), features)
        self._predicted = [
            predictor.slide_labels[p.argmax()] if len(p) and not np.isnan(p[0]) else "" for p in self._probabilities
        ]

    def warning(self) -> str:
        if not (names := [self._images[position].source for position in np.flatnonzero(self._is_unlike).tolist()]):
            return ""
        more = f", and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
        return (
            f"Model {self._predictor.name} has seen nothing like {', '.join(names[:_MOST_NAMED])}{more}. Do not rely "
            "on those predictions: check the stain, the focus, the scale and the tissue, or label some of it."
        )

    def slides(self, rows: Sequence[Row | None], splits: Sequence[str]) -> "pa.Table":
        counts = self._found.counts
        return self._table(
            {
                "source": _texts([image.source for image in self._images]),
                "case": _texts(self._case_names(rows)),
                "split": _texts(splits),
                **self._composition(counts, counts * self._areas[:, None]),
                "strangeness": self._found.strangeness,
                "unlike_training": self._is_unlike,
                "label": _texts(columns.cells(rows, "label")),
                "predicted": _texts(self._predicted),
                **{f"p_{name}": p for name, p in zip(self._predictor.slide_labels, self._probabilities.T, strict=True)},
                "image_id": _texts([image.file.id for image in self._images]),
            }
        )

    def cases(self, rows: Sequence[Row | None], splits: Sequence[str]) -> "pa.Table":
        """Labels are listed and not pooled, as one slide's finding must not be drowned by the others'."""
        members: dict[str, dict[str, int]] = {}
        for position, (image, row) in enumerate(zip(self._images, rows, strict=True)):
            members.setdefault(case_key(image.file.id, row.patient if row else ""), {})[image.file.id] = position
        cases = [list(own.values()) for own in members.values()]
        counts, names, labels = self._found.counts, self._case_names(rows), columns.cells(rows, "label")
        areas = counts * self._areas[:, None]
        return self._table(
            {
                "case": _texts([names[own[0]] for own in cases]),
                "split": _texts([columns.joined(splits[i] for i in own) for own in cases]),
                "images": np.array([len(own) for own in cases]),
                **self._composition(*(np.array([each[own].sum(axis=0) for own in cases]) for each in (counts, areas))),
                "unlike_training": np.array([self._is_unlike[own].any() for own in cases]),
                "label": _texts([columns.joined(labels[i] for i in own) for own in cases]),
                "predicted": _texts([columns.joined(self._predicted[i] for i in own) for own in cases]),
            }
        )

    def _composition(self, counts: Integers, areas: Floats) -> dict[str, Any]:
        classes, shares = self._predictor.project.classes, summaries.shares(counts)
        return {
            "patches": counts.sum(axis=1),
            "tissue_mm2": areas.sum(axis=1) - areas[:, len(classes)],
            **{f"mm2_{name}": areas[:, i] for i, name in enumerate(classes)},
            **{f"share_{name}": shares[:, i] for i, name in enumerate(classes)},
            "uncertain": shares[:, -1],
            "unusual": shares[:, -2],
            "artifact": counts[:, len(classes)] / counts.sum(axis=1),
        }

    def _case_names(self, rows: Sequence[Row | None]) -> list[str]:
        return [
            row.patient if row and row.patient else image.source for image, row in zip(self._images, rows, strict=True)
        ]

    def _table(self, own: dict[str, Any]) -> "pa.Table":
        import pyarrow as pa

        named = naming(self._predictor.name, self._predictor.id, len(own["case"]))
        return pa.table({name: pa.array(values, from_pandas=True) for name, values in own.items()} | named)


def _texts(cells: Sequence[str]) -> "pa.Array":
    import pyarrow as pa

    return pa.array([cell or None for cell in cells], pa.string())
