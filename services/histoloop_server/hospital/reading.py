"""Has a frozen model read a scan, as a job that outlives this process."""

import uuid
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from typing import TYPE_CHECKING, cast

from histoloop.cells.model import CellModel
from histoloop.client import Client
from histoloop.errors import JobFailed, NotFound
from histoloop.job import PredictJob, SummarisedJob
from histoloop.ledger import Entry
from histoloop.model import Model
from histoloop_server.hospital import counting, findings
from histoloop_server.hospital.dicom.objects import cell_objects, result_objects
from histoloop_server.hospital.dicom.scans import Scan
from histoloop_server.hospital.inbox import Work
from histoloop_server.hospital.models import model_of
from histoloop_server.hospital.records import Result
from histoloop_server.hospital.site import Route, Site

if TYPE_CHECKING:
    from histoloop.cells.job import DetectJob

_JOB = "job"


class Readings:
    def __init__(self, client: Client, site: Site) -> None:
        self._client, self._site, self._ledger = client, site, client.project(site.project).ledger

    def outcome(self, work: Work, route: Route, scan: Scan) -> tuple[Result, list[bytes]] | None:
        """With its DICOM objects; or None while its job runs, which this starts if need be."""
        project = self._client.project(route.project or self._site.project)
        job = self._job(work, model := model_of(project, route), scan)
        if (status := job.status()).state == "running":
            return None
        if status.state != "succeeded":
            raise JobFailed(
                " ".join(item.message for item in job.failures()) or status.error or "Its job was cancelled."
            )
        now, has_pacs = datetime.now().astimezone(), self._site.pacs or self._site.store
        result = Result(uuid.uuid4().hex, work.order, model.name, model.id, now, route.final, scan.study_uid, scan.uid)
        if isinstance(model, CellModel):
            detection, age = cast("DetectJob", job), counting.age_of(work.order.birth_date, scan.scanned_at)
            result = replace(result, measurements=counting.counts(detection, model, age))
            if not has_pacs:
                return result, []
            nuclei = counting.nuclei(detection.pages())
            return result, cell_objects(scan.levels(), result, nuclei, project.pictures.colours())
        prediction, classes = cast("PredictJob", job), model.card().classes
        result = replace(result, measurements=findings.measurements(prediction, classes))
        if not has_pacs:
            return result, []
        patches = findings.patches(prediction, classes, project.pictures.colours())
        return result, result_objects(scan.levels(), result, patches)

    def delete_jobs(self, but_of: Collection[str]) -> None:
        """So the workspace keeps no copy of a slide that has been read. `but_of` are orders' keys."""
        for entry in self._ledger.find(_JOB, ["started"]):
            if entry.topic not in but_of:
                with suppress(NotFound):
                    (job := cast("SummarisedJob", self._client.job(entry.key))).cancel()
                    job.delete()
                self._ledger.write(replace(entry, state="deleted"))

    def _job(self, work: Work, model: Model | CellModel, scan: Scan) -> SummarisedJob:
        about = {"model_id": model.id, "series": scan.uid, "since": work.since}
        for entry in self._ledger.find(_JOB, ["started"], work.key):
            if entry.body == about:
                with suppress(NotFound):
                    return cast("SummarisedJob", self._client.job(entry.key))
        job = model.detect(scan.place) if isinstance(model, CellModel) else model.predict(scan.place)
        self._ledger.write(Entry(_JOB, job.id, "started", work.key, work.order.patient, scan.uid, about))
        return job
