"""Takes each order from waiting to reported. Every step is one write to the ledger, so it may be killed anywhere."""

import logging
import time
import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime

from histoloop.client import Client
from histoloop.errors import AccessDenied, AlreadyExists, Error, StorageFull, Timeout, Unavailable
from histoloop.ledger import Entry
from histoloop_server.hospital import destinations, inbox, outbox
from histoloop_server.hospital.dicom.scans import SETTLING, Scan, Scans
from histoloop_server.hospital.inbox import Work
from histoloop_server.hospital.matching import match
from histoloop_server.hospital.reading import Readings
from histoloop_server.hospital.records import Result
from histoloop_server.hospital.site import Route, Site

_PASSING = Unavailable, AccessDenied, StorageFull, Timeout
# So that a case of twelve slides does not wait whole for its last one to be fetched.
_MOST_READING = 4
# Orders that have had their answer are many, and their slides are seldom scanned again.
_POLLS_PER_WATCH = 30

_log = logging.getLogger(__name__)


class Router:
    def __init__(self, client: Client, site: Site) -> None:
        self._site, self._ledger, self._readings = site, client.project(site.project).ledger, Readings(client, site)
        self._scans = Scans(site, _POLLS_PER_WATCH * site.poll_s)
        # By their keys. One with a note is held up, and leaves its turn to others.
        self._reading: dict[str, Work] = {}
        self._next_search = self._next_watch = 0.0

    def step(self) -> bool:
        """Gives whether a slide is being read, and so whether the next step should follow soon."""
        now, states = time.monotonic(), list[inbox.State](["waiting", "quarantined"])
        if is_poll := now >= self._next_search:
            self._scans.forget_searches()
            self._next_search = now + self._site.poll_s
        if now >= self._next_watch:
            states += ["reported", "no result"]
            self._next_watch = now + _POLLS_PER_WATCH * self._site.poll_s
        spooled, self._reading = (
            self._scans.in_spool(),
            {work.key: work for work in inbox.find(self._ledger, "reading")},
        )
        due = [work for work in self._reading.values() if is_poll or not work.note]
        for work in due + inbox.find(self._ledger, *states):
            # The LIS has changed it meanwhile, and the next step sees how.
            with suppress(AlreadyExists):
                self._advance(work, spooled)
        self._readings.delete_jobs(self._reading)
        self._scans.clear_spool(3600 * self._site.watch_hours, {work.series for work in self._reading.values()})
        return self._turns_taken() > 0

    def _advance(self, work: Work, spooled: Sequence[Scan]) -> None:
        try:
            idle = work if work.state == "quarantined" else self._follow(work, spooled)
        except AlreadyExists:
            raise
        except Exception as error:
            idle = replace(work, note=_cause(error, work)) if work.state in ("waiting", "reading") else work
        if idle is None:
            return
        hours, site = (time.time() - work.since) / 3600, self._site
        if hours > site.wait_hours and not work.is_answered:
            reason = f"The slide could not be read within {site.wait_hours:g} hours."
            if idle.state == "quarantined":
                self._answer(work, idle, f"{reason} {idle.note}")
            else:
                self._answer(work, replace(idle, state="no result"), reason)
        else:
            is_over = hours > site.watch_hours and work.is_answered and idle.state != "quarantined"
            self._write(work, replace(idle, state="closed") if is_over else idle)

    def _follow(self, work: Work, spooled: Sequence[Scan]) -> Work | None:
        """Gives the order as it stands if there is nothing to read, so that its time may run out."""
        route = self._site.route_of(work.order.test)
        try:
            searched, outage = self._scans.in_pacs(work.order), None
        except Unavailable as error:
            searched, outage = [], error
        scan, doubt, lack = match(work.order, route, [*searched, *spooled])
        is_begun = scan is not None and (work.state, work.series) == ("reading", scan.uid)
        if scan and scan.scanned_at < work.scanned_at:
            scan, doubt = None, ""
        elif scan and scan.uid in work.done:
            scan = None
        if scan and (doubt or not (scan.lacks or is_begun)) and self._scans.has_changed(scan):
            return None
        if doubt:
            return replace(work, state="quarantined", note=doubt)
        # A restart forgets that it had settled.
        if scan and route and (not scan.lacks or (scan.lacks == SETTLING and is_begun)):
            self._read(work, route, scan, is_begun)
            return None
        if outage:
            raise outage
        if work.state in ("waiting", "reading"):
            idle = replace(work, state="reported" if work.done else "waiting", note=lack)
        else:
            idle = work
        if scan and scan.lacks == SETTLING:
            self._write(work, idle)
            return None
        return idle

    def _read(self, work: Work, route: Route, scan: Scan, is_begun: bool) -> None:
        if not is_begun:
            if self._turns_taken() < _MOST_READING or work.state == "reading":
                # Before the slide is uploaded, so that an erasure can always find it.
                self._write(work, replace(work, state="reading", series=scan.uid, note=""))
            elif work.state == "waiting":
                self._write(work, replace(work, note="Other slides are being read first."))
            return
        after = replace(work, done=[*work.done, scan.uid], scanned_at=scan.scanned_at, note="")
        try:
            outcome = self._readings.outcome(work, route, scan)
            if outcome and not self._scans.has_changed(scan):
                self._send(work, replace(after, state="reported"), *outcome)
            else:
                self._write(work, replace(work, note=""))
        except (*_PASSING, AlreadyExists):
            raise
        except Exception as error:
            after = replace(after, state="no result", note=_cause(error, work))
            self._answer(work, after, "The model could not read the slide's scan.")

    def _turns_taken(self) -> int:
        return sum(not work.note for work in self._reading.values())

    def _answer(self, work: Work, after: Work, reason: str) -> None:
        """With a "no result". The order's note may name servers, and stays here."""
        route, now = self._site.route_of(work.order.test), datetime.now().astimezone()
        result = Result(uuid.uuid4().hex, work.order, route.model if route else "", "", now, reason=reason)
        self._send(work, after, result, [])

    def _send(self, work: Work, after: Work, result: Result, objects: Sequence[bytes]) -> None:
        deliveries = outbox.entries(work.key, result, destinations.contents(self._site, result, objects))
        self._write(work, replace(after, is_answered=True), *deliveries)

    def _write(self, work: Work, after: Work, *others: Entry) -> None:
        if after != work:
            self._ledger.write(after.entry(), *others)
            _log.info("order", extra={"fields": {"order": work.key, "outcome": after.state}})
            self._reading.pop(work.key, None)
            self._reading |= {work.key: after} if after.state == "reading" else {}


def _cause(error: Exception, work: Work) -> str:
    if isinstance(error, Error):
        return str(error)
    _log.error("order failed", exc_info=error, extra={"fields": {"order": work.key}})
    return f"The service failed with {type(error).__name__}. Its log has more."
