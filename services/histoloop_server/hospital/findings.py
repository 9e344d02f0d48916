"""From a finished prediction to what is reported."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow.compute as pc

from histoloop.errors import JobFailed
from histoloop.job import PredictJob
from histoloop_server.hospital.records import UNCALLED, Measurements, Patches


def measurements(job: PredictJob, classes: Sequence[str]) -> Measurements:
    if not (rows := job.slides().to_pylist()) or not (row := rows[0])["tissue_mm2"]:
        raise JobFailed("No usable tissue was found on the slide.")
    areas, shares = ({name: row[f"{prefix}_{name}"] for name in classes} for prefix in ("mm2", "share"))
    doubts = row["uncertain"], row["unusual"], bool(row["unlike_training"])
    return Measurements(row["tissue_mm2"], areas, shares, *doubts, row.get("predicted") or "")


def patches(job: PredictJob, classes: Sequence[str], colours: Mapping[str, str]) -> Patches:
    table = job.result()
    called = zip(table["label"].to_pylist(), table["doubt"].to_pylist(), strict=True)
    return Patches(
        classes,
        [colours.get(name, "#888888") for name in classes],
        np.stack([table[name].to_numpy() for name in ("x", "y", "size", "size")], axis=1).astype(np.int64),
        np.array([UNCALLED if doubt else classes.index(label) for label, doubt in called], np.int64),
        pc.add(table["epistemic"], table["aleatoric"]).to_numpy().clip(0, 1).astype(np.float32),
    )
