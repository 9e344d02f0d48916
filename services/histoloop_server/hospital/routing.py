"""Takes each order from waiting to reported. Every step is one write to the ledger, so it may be killed anywhere."""

import logging
import time
import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from typing import cast

from histoloop.client import Client
from histoloop.errors import AccessDenied, AlreadyExists, Error, JobFailed, NotFound, StorageFull, Unavailable
from histoloop.job import PredictJob
from histoloop.ledger import Entry
from histoloop.model import Model
from histoloop_server.hospital import destinations, findings, inbox, outbox
from histoloop_server.hospital.dicom.objects import result_objects
from histoloop_server.hospital.dicom.scans import SETTLING, Scan, Scans
from histoloop_server.hospital.inbox import Work
from histoloop_server.hospital.matching import match
from histoloop_server.hospital.records import Result
from histoloop_server.hospital.site import Route, Site

_PASSING = Unavailable, AccessDenied, StorageFull
# So that a case of twelve slides does not wait whole for its last one to be fetched.
_MOST_READING = 4
# Orders that have had their answer are many, and their slides are seldom scanned again.
_POLLS_PER_WATCH = 30
_JOB = "job"

_log = logging.getLogger(__name__)


class Router:
    def __init__(self, client: Client, site: Site) -> None:
        self._client, self._site, self._ledger = client, site, client.project(site.project).ledger
        self._scans = Scans(site.pacs.dicomweb() if site.pacs else None, site.spool, site.settle_s)
        self._reading: set[str] = set()
        self._next_search = self._next_watch = 0.0

    def step(self) -> bool:
        """Gives whether a slide is being read, and so whether the next step should follow soon."""
        now, states = time.monotonic(), list[inbox.State](["waiting", "quarantined"])
        if now >= self._next_search:
            self._scans.forget_searches()
            self._next_search = now + self._site.poll_s
        if now >= self._next_watch:
            states += ["reported", "no result"]
            self._next_watch = now + _POLLS_PER_WATCH * self._site.poll_s
        spooled, orders = self._scans.in_spool(), inbox.find(self._ledger, "reading")
        self._reading = {work.key for work in orders}
        for work in orders + inbox.find(self._ledger, *states):
            # The LIS has changed it meanwhile, and the next step sees how.
            with suppress(AlreadyExists):
                self._advance(work, spooled)
        self._delete_jobs()
        self._scans.clear_spool(3600 * self._site.watch_hours, {work.series for work in orders})
        return bool(self._reading)

    def _advance(self, work: Work, spooled: Sequence[Scan]) -> None:
        hours, site = (time.time() - work.since) / 3600, self._site
        if work.state in ("reported", "no result") and hours > site.watch_hours:
            self._write(work, replace(work, state="closed"))
        elif work.state in ("waiting", "quarantined") and hours > site.wait_hours and not work.is_answered:
            state: inbox.State = "quarantined" if work.state == "quarantined" else "no result"
            self._answer(work, replace(work, state=state), f"After {site.wait_hours:g} hours: {work.note}")
        elif work.state != "quarantined":
            try:
                self._follow(work, spooled)
            except _PASSING as error:
                if work.state in ("waiting", "reading"):
                    self._write(work, replace(work, note=str(error)))

    def _follow(self, work: Work, spooled: Sequence[Scan]) -> None:
        route = self._site.route_of(work.order.test)
        try:
            searched, outage = self._scans.in_pacs(work.order), None
        except Unavailable as error:
            searched, outage = [], error
        scan, doubt = match(work.order, route, [*searched, *spooled])
        # A restart forgets that it had settled.
        if scan and scan.lacks == SETTLING and (work.state, work.series) == ("reading", scan.uid):
            scan = replace(scan, lacks="")
        if doubt:
            self._write(work, replace(work, state="quarantined", note=doubt))
        elif scan and route and not scan.lacks and scan.uid not in work.done:
            self._read(work, route, scan)
        elif outage:
            raise outage
        elif work.state in ("waiting", "reading"):
            note = (
                f"The scan is not complete: {scan.lacks}." if scan and scan.lacks else "No scan of the slide has come."
            )
            self._write(work, replace(work, state="reported" if work.done else "waiting", note=note))

    def _read(self, work: Work, route: Route, scan: Scan) -> None:
        if (work.state, work.series) != ("reading", scan.uid):
            if len(self._reading - {work.key}) < _MOST_READING:
                # Before the slide is uploaded, so that an erasure can always find it.
                self._write(work, replace(work, state="reading", series=scan.uid, note=""))
            return
        after = replace(work, done=[*work.done, scan.uid], note="")
        try:
            model = self._client.project(route.project or self._site.project).model(route.model)
            if (job := self._job(work, model, scan)).status().state != "running":
                self._report(work, replace(after, state="reported"), route, scan, model, job)
        except (*_PASSING, AlreadyExists):
            raise
        except Exception as error:
            _log.warning("reading failed", exc_info=error, extra={"fields": {"order": work.key}})
            reason = str(error) if isinstance(error, Error) else f"The service failed with {type(error).__name__}."
            self._answer(work, replace(after, state="no result"), reason)

    def _job(self, work: Work, model: Model, scan: Scan) -> PredictJob:
        about = {"model_id": model.id, "series": scan.uid, "since": work.since}
        for entry in self._ledger.find(_JOB, ["started"], work.key):
            if entry.body == about:
                with suppress(NotFound):
                    return cast("PredictJob", self._client.job(entry.key))
        job = model.predict(scan.place)
        self._ledger.write(Entry(_JOB, job.id, "started", work.key, work.order.patient, scan.uid, about))
        return job

    def _report(self, work: Work, after: Work, route: Route, scan: Scan, model: Model, job: PredictJob) -> None:
        if (status := job.status()).state != "succeeded":
            causes = " ".join(item.message for item in job.failures()) or status.error or "Its job was cancelled."
            raise JobFailed(f"The slide could not be read. {causes}")
        classes, objects = model.card().classes, list[bytes]()
        result = Result(uuid.uuid4().hex, work.order, model.name, model.id, datetime.now().astimezone(), route.final)
        measured = findings.measurements(job, classes)
        result = replace(result, study_uid=scan.study_uid, series_uid=scan.uid, measurements=measured)
        if self._site.pacs or self._site.store:
            colours = self._client.project(model.project).pictures.colours()
            objects = result_objects(scan.levels(), result, findings.patches(job, classes, colours))
        self._send(work, after, result, objects)

    def _answer(self, work: Work, after: Work, reason: str) -> None:
        """With a "no result"."""
        route, now = self._site.route_of(work.order.test), datetime.now().astimezone()
        result = Result(uuid.uuid4().hex, work.order, route.model if route else "", "", now, reason=reason)
        self._send(work, replace(after, note=reason), result, [])

    def _send(self, work: Work, after: Work, result: Result, objects: Sequence[bytes]) -> None:
        deliveries = outbox.entries(work.key, result, destinations.contents(self._site, result, objects))
        self._write(work, replace(after, is_answered=True), *deliveries)

    def _write(self, work: Work, after: Work, *others: Entry) -> None:
        if after != work:
            self._ledger.write(after.entry(), *others)
            _log.info("order", extra={"fields": {"order": work.key, "outcome": after.state}})
            (self._reading.add if after.state == "reading" else self._reading.discard)(work.key)

    def _delete_jobs(self) -> None:
        """The workspace keeps no copy of a slide that has been read."""
        for entry in self._ledger.find(_JOB, ["started"]):
            if entry.topic not in self._reading:
                with suppress(NotFound):
                    (job := cast("PredictJob", self._client.job(entry.key))).cancel()
                    job.delete()
                self._ledger.write(replace(entry, state="deleted"))
