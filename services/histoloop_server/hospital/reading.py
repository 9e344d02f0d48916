"""Has a frozen model read a scan, as a job that outlives this process."""

import uuid
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from typing import cast

from histoloop.client import Client
from histoloop.errors import JobFailed, NotFound
from histoloop.job import PredictJob
from histoloop.ledger import Entry
from histoloop.model import Model
from histoloop_server.hospital import findings
from histoloop_server.hospital.dicom.objects import result_objects
from histoloop_server.hospital.dicom.scans import Scan
from histoloop_server.hospital.inbox import Work
from histoloop_server.hospital.records import Result
from histoloop_server.hospital.site import Route, Site

_JOB = "job"


class Readings:
    def __init__(self, client: Client, site: Site) -> None:
        self._client, self._site, self._ledger = client, site, client.project(site.project).ledger

    def outcome(self, work: Work, route: Route, scan: Scan) -> tuple[Result, list[bytes]] | None:
        """With its DICOM objects; or None while its job runs, which this starts if need be."""
        project = self._client.project(route.project or self._site.project)
        job = self._job(work, model := project.model(route.model), scan)
        if (status := job.status()).state == "running":
            return None
        if status.state != "succeeded":
            raise JobFailed(
                " ".join(item.message for item in job.failures()) or status.error or "Its job was cancelled."
            )
        classes, now = model.card().classes, datetime.now().astimezone()
        about = scan.study_uid, scan.uid, findings.measurements(job, classes)
        result = Result(uuid.uuid4().hex, work.order, model.name, model.id, now, route.final, *about)
        if not (self._site.pacs or self._site.store):
            return result, []
        return result, result_objects(scan.levels(), result, findings.patches(job, classes, project.pictures.colours()))

    def delete_jobs(self, but_of: Collection[str]) -> None:
        """So the workspace keeps no copy of a slide that has been read. `but_of` are orders' keys."""
        for entry in self._ledger.find(_JOB, ["started"]):
            if entry.topic not in but_of:
                with suppress(NotFound):
                    (job := cast("PredictJob", self._client.job(entry.key))).cancel()
                    job.delete()
                self._ledger.write(replace(entry, state="deleted"))

    def _job(self, work: Work, model: Model, scan: Scan) -> PredictJob:
        about = {"model_id": model.id, "series": scan.uid, "since": work.since}
        for entry in self._ledger.find(_JOB, ["started"], work.key):
            if entry.body == about:
                with suppress(NotFound):
                    return cast("PredictJob", self._client.job(entry.key))
        job = model.predict(scan.place)
        self._ledger.write(Entry(_JOB, job.id, "started", work.key, work.order.patient, scan.uid, about))
        return job
