"""Predictions summed up by image."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from histoloop_server.arrays import Floats, Integers
from histoloop_server.orchestrator.frozen.predictor import DOUBTS
from histoloop_server.orchestrator.images import Image
from histoloop_server.orchestrator.projects import Project

if TYPE_CHECKING:
    import pyarrow as pa

# Below this many mm², one more patch or less makes no difference to a slide's label.
_SMALL_AREA = 0.01


@dataclass(frozen=True)
class Summaries:
    """Attributes:
    counts: (images, classes + doubts): each patch is counted once, under its doubt if it has one.
    strangeness: The median over the patches that are not artifacts, or else over all.
    """

    counts: Integers
    strangeness: Floats

    @classmethod
    def of(cls, pages: Iterable[tuple[Integers, "pa.Table"]], classes: Sequence[str]) -> "Summaries":
        """Each page comes with its rows' images, which are numbered from 0 and all have rows."""
        found = [(own, _kinds(page, classes), page["strangeness"].to_numpy()) for own, page in pages]
        images, kinds, strangeness = map(np.concatenate, zip(*found, strict=True))
        width, sizes = len(classes) + len(DOUBTS), np.bincount(images)
        counts = np.bincount(images * width + kinds, minlength=len(sizes) * width).reshape(-1, width)
        usable, order = sizes - counts[:, len(classes)], np.lexsort((strangeness, kinds == len(classes), images))
        return cls(counts, strangeness[order[sizes.cumsum() - sizes + np.where(usable, usable, sizes) // 2]])


def shares(counts: Integers) -> Floats:
    """(images, classes + 2): of the tissue, which is all but the artifacts. Unusual and uncertain come last."""
    tissue = np.delete(counts, -len(DOUBTS), axis=1)
    return np.asarray(tissue / np.maximum(tissue.sum(axis=1, keepdims=True), 1))


def patch_areas(project: Project, images: Iterable[Image]) -> Floats:
    """In mm². NaN for a tile, which has no scale."""
    files = [image.file for image in images]
    return np.array([np.nan if f.is_tile else np.prod(project.cut.cell(f)) * f.mpp_x * f.mpp_y / 1e6 for f in files])


def features(counts: Integers, areas: Floats) -> Floats:
    """What a slide's label is predicted from. Roots and logarithms let a small focus count."""
    return np.hstack([np.sqrt(shares(counts)), np.log1p(counts[:, : -len(DOUBTS)] * areas[:, None] / _SMALL_AREA) / 10])


def _kinds(page: "pa.Table", classes: Sequence[str]) -> Integers:
    import pyarrow as pa
    import pyarrow.compute as pc

    doubts, called = (
        pc.index_in(page[name], pa.array(values)) for name, values in (("doubt", DOUBTS), ("label", classes))
    )
    return np.asarray(pc.coalesce(pc.add(doubts, len(classes)), called).to_numpy(), np.int64)
