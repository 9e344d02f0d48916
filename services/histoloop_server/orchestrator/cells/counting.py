"""A `detect` job's counts by slide and by patient, with what the manifest says now."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np

from histoloop.errors import InvalidInput
from histoloop_server.orchestrator import images, manifest
from histoloop_server.orchestrator.cases import Cases, case_key
from histoloop_server.orchestrator.cells.detecting import counts_key, distinct
from histoloop_server.orchestrator.cells.detectors import Detector
from histoloop_server.orchestrator.cells.settings import GRADES
from histoloop_server.orchestrator.jobs import records
from histoloop_server.orchestrator.jobs.records import Input, Job
from histoloop_server.orchestrator.patch_table import table_of
from histoloop_server.orchestrator.study import columns
from histoloop_server.orchestrator.workspace import Workspace
from histoloop_server.storage.tensors import read_arrays

if TYPE_CHECKING:
    import pyarrow as pa


def summary(workspace: Workspace, job: Job, kind: str) -> "pa.Table":
    detector, project_id = Detector(**job.detector or {}), job.project_id or ""
    if kind not in ("slides", "cases"):
        raise InvalidInput(f"Job {job.id} has no summary {kind!r}. It has slides and cases.")
    stored = read_arrays(workspace.store, counts_key(job, job.result_keys))
    with workspace.database.read() as connection:
        items = distinct(job, records.inputs(connection, job.id, "done", 0, None))
        items += records.inputs(connection, job.id, "failed", 0, None)
        known, cases = manifest.read(connection, project_id), Cases(connection, project_id)
        pooled = images.find(connection, project_id, [item.image.file.id for item in items if item.image])

    def row_of(item: Input) -> manifest.Row | None:
        image = item.image and pooled.get(item.image.file.id, item.image)
        return known.get(image.row_key if image else item.row_key) or known.row_of(item.path or item.source)

    if kind == "cases" and not job.sources:
        # A slide that could not be added is in no pool, and its patient must not be judged without it.
        seen = {row.key for row in map(row_of, items) if row}
        absent = (row for key, row in known.items() if row.patient and key not in seen)
        items += [Input(-1, row.slide, "failed", row_key=row.key) for row in absent]
    groups: dict[object, list[Input]] = defaultdict(list)
    for item in items:
        row = row_of(item)
        groups[case_key("", row.patient) if kind == "cases" and row and row.patient else item.position].append(item)
    lines = []
    for own in groups.values():
        # A copy of a slide has no further cells.
        read = {item.image.file.id: item for item in own if item.image and item.outcome == "done"}
        if not read and kind == "slides":
            continue
        rows, failed = [row_of(item) for item in own], sum(item.outcome == "failed" for item in own)
        counts = sum((stored[str(item.position)] for item in read.values()), np.zeros(len(detector.classes), int))
        patient = columns.cells(rows, "patient")[0]
        lines.append(
            [
                *(
                    [own[0].source, *read, patient]
                    if kind == "slides"
                    else [patient or own[0].source, len(read), failed]
                ),
                _age(columns.cells(rows, "age")),
                columns.joined(columns.cells(rows, "label")) or None,
                columns.joined(cases.split(each) for each in read if each in pooled),
                *counts.tolist(),
                *(int(counts[np.equal(detector.grades, grade)].sum()) for grade in GRADES if any(detector.grades)),
                detector.name,
                detector.id,
            ]
        )
    leading = {"source": "string", "image": "string", "patient": "string"}
    kinds = leading if kind == "slides" else {"patient": "string", "slides": "int64", "unread": "int64"}
    kinds |= {"age": "float64", "label": "string", "split": "string"}
    kinds |= dict.fromkeys([*(f"n_{name}" for name in detector.classes), *GRADES * any(detector.grades)], "int64")
    found = table_of(lines, kinds | {"model": "string", "model_id": "string"})
    if kind == "cases" and detector.patient_model:
        from histoloop.cells.patient_model import PatientModel

        return PatientModel.from_json(detector.patient_model).screen(found)
    return found


def _age(cells: Sequence[str]) -> float | None:
    """None unless they are plainly one number of years."""
    from histoloop.cells.counts import OLDEST_YEARS

    with suppress(ValueError):
        (age,) = {float(cell.replace(",", ".")) for cell in cells if cell}
        return age if 0 <= age <= OLDEST_YEARS else None
    return None
