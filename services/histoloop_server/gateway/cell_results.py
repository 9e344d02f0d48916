"""The routes by which an owner trains and judges detectors, and reads patients with them."""

import base64
import math
import shutil
from pathlib import Path, PurePath
from typing import Annotated, Literal

from fastapi import APIRouter, Body
from fastapi.responses import FileResponse

from histoloop.cells.job import DetectJob
from histoloop.cells.rates import Rates
from histoloop.errors import InvalidInput, NotFound
from histoloop.exchange.table_writer import write_table
from histoloop_server.gateway.access import Owner
from histoloop_server.gateway.downloads import download
from histoloop_server.gateway.places import Json
from histoloop_server.gateway.results import Name, Text

router = APIRouter(prefix="/cells")
_FILES = {"csv": "nuclei.csv", "coco": "nuclei.json"}
_MOST_PATIENTS = 2000


@router.post("/trainings")
def train(owner: Owner) -> None:
    owner.project.cells.train()


@router.get("/models")
def models(owner: Owner) -> list[str]:
    return [model.name for model in owner.project.cells.models()]


@router.post("/models")
def freeze(owner: Owner, name: Name) -> None:
    owner.project.cells.freeze(name)


@router.post("/evaluations")
def evaluate(owner: Owner, model: Text, split: Annotated[Literal["validation", "test"], Body()]) -> Json:
    cells = owner.project.cells
    found = cells.evaluate(split, model=cells.model(model) if model else None)
    return {
        "fields": found.fields,
        "detection": _rates(found.detection),
        "classes": [{"name": name, **_rates(rates)} for name, rates in found.classes.items()],
        "mean_ap": _finite(found.mean_ap),
        "mean_ar": _finite(found.mean_ar),
    }


@router.post("/exports")
def export(
    owner: Owner, format: Annotated[Literal["geojson", "coco", "labelme", "dicom", "csv"], Body(embed=True)]
) -> FileResponse:
    """A table is one file, and every other format a ZIP."""

    def write(folder: Path) -> Path:
        (own := folder / "nuclei").mkdir()
        path = own / _FILES.get(format, "")
        if not owner.project.cells.export(path, format):
            raise InvalidInput("There is nothing to export yet. Complete a field first.")
        return path if format == "csv" else Path(shutil.make_archive(str(own), "zip", own))

    return download(write)


@router.post("/detections")
def detect(owner: Owner, model: Name) -> Json:
    cells = owner.project.cells
    return {"id": (cells.model(model) if model else cells).detect().id}


@router.get("/detections")
def last_detection(owner: Owner) -> Json | None:
    jobs = (job for job in owner.client.jobs(owner.project.name) if job.kind == "detect")
    if not (last := next(jobs, None)):
        return None
    found = {name: getattr(last, name) for name in ("id", "state", "progress", "error", "warning", "files_failed")}
    if last.state != "succeeded":
        return found
    cases = _job(owner, last.id).cases()
    if by := [name for name in ("score", "abnormal", "suspect") if name in cases.column_names]:
        cases = cases.sort_by([(name, "descending") for name in by])
    rows = cases.slice(0, _MOST_PATIENTS).to_pylist()
    return found | {"total": cases.num_rows, "cases": [{key: _finite(row[key]) for key in row} for row in rows]}


@router.post("/detections/{job_id}/gallery")
def gallery(owner: Owner, job_id: str, patient: Name) -> list[Json]:
    return [
        vars(each) | {"source": PurePath(each.source).name, "jpeg": base64.b64encode(each.jpeg).decode()}
        for each in _job(owner, job_id).gallery(patient)
    ]


@router.get("/detections/{job_id}/cases")
def cases_file(owner: Owner, job_id: str) -> FileResponse:
    return download(lambda folder: write_table([_job(owner, job_id).cases()], folder / "patients.csv", "csv"))


def _job(owner: Owner, job_id: str) -> DetectJob:
    if not isinstance(job := owner.client.job(job_id), DetectJob):
        raise NotFound(f"Job {job_id} did not look for nuclei. Count the nuclei again.")
    return job


def _rates(rates: Rates) -> Json:
    measures = ("f1", "sensitivity", "ppv", "specificity", "npv", "g_mean")
    return {"nuclei": rates.true_positives + rates.false_negatives} | {n: _finite(getattr(rates, n)) for n in measures}


def _finite(value: object) -> object:
    """JSON has no NaN."""
    return None if isinstance(value, float) and not math.isfinite(value) else value
