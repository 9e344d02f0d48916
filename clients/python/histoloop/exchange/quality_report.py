"""What quality control found, slide by slide."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from histoloop.exchange.results import Results, rectangles_of
from histoloop.records import QUALITY_KINDS

if TYPE_CHECKING:
    from histoloop.cohort import Cohort

_COLOURS = {"pen": "#0072b2", "blur": "#e69f00", "fold": "#009e73", "glass": "#f0e442"}


def summary(patches: pa.Table) -> pa.Table:
    flags = {kind: patches[kind].to_numpy() > 0.5 for kind in QUALITY_KINDS}
    counted = pa.table(
        {"source": patches["source"], "patches": np.ones(len(patches), bool), **flags, "held": patches["held"]}
    )
    totals = counted.group_by("source", use_threads=False).aggregate(
        [(name, "sum") for name in counted.column_names[1:]]
    )
    return totals.rename_columns([name.removesuffix("_sum") for name in totals.column_names]).sort_by("source")


def save_overlays(project: "Cohort", folder: Path) -> list[Path]:
    from histoloop.maps.layer import Layer
    from histoloop.maps.picture import save_picture

    paths = []
    for image, stem, patches in Results(lambda: [project.patches()], project.images(), project.pictures).by_image():
        if image.mpp:
            scores = np.column_stack([patches[kind].to_numpy() for kind in QUALITY_KINDS])
            worst = np.where(scores.max(axis=1) > 0.5, scores.argmax(axis=1), -1)
            layer = Layer("quality", rectangles_of(patches["id"].to_pylist()), worst, _COLOURS, opacity=0.6)
            paths.append(save_picture(layer, image, project.pictures, folder / f"{stem}-quality.png"))
    return paths
