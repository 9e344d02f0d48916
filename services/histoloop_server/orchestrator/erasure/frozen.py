"""Takes a patient's vectors out of the frozen models that hold them, and flags those models."""

import uuid
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import sqlalchemy as sa

from histoloop_server.arrays import Floats, Mask
from histoloop_server.orchestrator import projects
from histoloop_server.orchestrator.database import schema
from histoloop_server.orchestrator.database.engine import chunks
from histoloop_server.orchestrator.erasure.traces import Traces
from histoloop_server.orchestrator.frozen import records
from histoloop_server.orchestrator.frozen.freezing import fingerprint
from histoloop_server.orchestrator.frozen.predictor import Predictor
from histoloop_server.orchestrator.frozen.records import Frozen
from histoloop_server.orchestrator.patch_id import image_keys_of
from histoloop_server.orchestrator.patch_table import PART_COLUMNS, PatchTable
from histoloop_server.orchestrator.study.measuring import now
from histoloop_server.orchestrator.workspace import Workspace
from histoloop_server.storage.tensors import read_arrays, write_arrays

# The cosine of a vector with itself, after rounding.
_SAME = 1 - 1e-5
_ROWS_PER_CALL = 4096


def affected(workspace: Workspace, traces: Traces) -> list[tuple[str, Frozen]]:
    """Each with its project's name."""
    with workspace.database.read() as connection:
        found = [(each.name, own) for each in projects.every(connection) for own in records.every(connection, each.id)]
    keys = image_keys_of(list(traces.images)).view(np.int64)
    return [(name, own) for name, own in found if np.isin(keys, own.predictor.seen(workspace)).any()]


def without_patient(workspace: Workspace, frozen: Frozen, traces: Traces) -> Frozen:
    """In a new folder. It is another model, if only slightly, and so has another id."""
    store, old = workspace.store, frozen.predictor
    new = old.housed(old.project.id, uuid.uuid4().hex)
    arrays = {name: read_arrays(store, key) for name, key in old.objects().items() if name in ("space", "reference")}
    # An end-to-end model's vectors cannot be told apart without their pixels, so all of them go.
    held = {"reference": np.full(len(arrays["reference"]["unit"]), bool(old.classifier))}
    if not old.classifier:
        held["space"] = np.zeros(len(arrays["space"]["bank"]), bool)
        for vectors in _vectors(workspace, old, traces):
            held["space"] |= _is_among(arrays["space"]["bank"], vectors)
            held["reference"] |= _is_among(arrays["reference"]["unit"], vectors)
    for name, key in new.objects().items():
        if name in arrays:
            by_row = ("bank", "radii", "unit", "smooth")
            write_arrays(
                store, key, {part: a[~held[name]] if part in by_row else a for part, a in arrays[name].items()}
            )
        else:
            store.write(key, store.read(old.objects()[name]))
    erased = image_keys_of(list(traces.images)).view(np.int64)
    write_arrays(store, new.model.key("seen"), {"images": np.setdiff1d(old.seen(workspace), erased)})
    new = replace(new, id=fingerprint(store, new))
    note = (
        f"On {now()[:10]} a patient whom it had learnt from was erased. That patient's vectors were taken out, so its "
        f"id is no longer {old.id}, which any earlier evaluation is of. Its weights still reflect the patient: freeze "
        "another, and delete this one."
    )
    return Frozen(new, replace(frozen.card, id=new.id, notes=[*frozen.card.notes, note], is_flagged=True))


def _vectors(workspace: Workspace, predictor: Predictor, traces: Traces) -> Iterator[Floats]:
    parts = schema.parts.c
    for some in chunks(sorted(traces.cuts[predictor.project.cut.encoder_id]), 400):
        query = sa.select(*PART_COLUMNS, sa.literal("")).where(sa.tuple_(parts.image_id, parts.cut_id).in_(some))
        with workspace.database.read() as connection:
            stored = PatchTable.from_parts(connection.execute(query).all()).stored
        for start in range(0, len(stored), _ROWS_PER_CALL):
            yield workspace.outliers.map_vectors(predictor.model.space_key, stored[start : start + _ROWS_PER_CALL]).unit


def _is_among(rows: Floats, vectors: Floats) -> Mask:
    return np.asarray((rows @ vectors.T > _SAME).any(axis=1))
