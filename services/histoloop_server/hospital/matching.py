"""Which scan an order is for. What does not fit exactly is never guessed."""

from collections.abc import Sequence
from typing import NamedTuple

from histoloop_server.hospital.dicom.scans import Scan
from histoloop_server.hospital.records import Order
from histoloop_server.hospital.site import Route
from histoloop_server.hospital.stains import stain_doubt


class Match(NamedTuple):
    """With a `doubt`, the order is quarantined. It names no patient, as it may go to the LIS under another's name.

    `lack` says what is missing, should there be nothing to read.
    """

    scan: Scan | None = None
    doubt: str = ""
    lack: str = ""


def match(order: Order, route: Route | None, scans: Sequence[Scan]) -> Match:
    """The slide's newest scan."""
    if route is None:
        return Match(doubt=f"No route takes the test {order.test!r}.")
    own = [scan for scan in scans if is_of(scan, order)]
    # One that has come both ways counts once, where it is whole.
    own = list({scan.uid: scan for scan in sorted(own, key=lambda scan: not scan.lacks)}.values())
    if not own:
        others = [scan.slide_issuer for scan in scans if scan.slide == order.slide]
        namesake = (
            f" One with its identifier has the issuer {others[0]!r}, not {order.slide_issuer!r}." if others else ""
        )
        return Match(lack=f"No scan of the slide has come.{namesake}")
    newest, *older = sorted(own, key=lambda scan: scan.scanned_at, reverse=True)
    if any(scan.scanned_at in ("", newest.scanned_at) for scan in older):
        return Match(doubt="The slide has several scans, and their times do not say which is the newest.")
    return Match(newest, _doubt(order, route, newest), newest.lacks and f"The scan is not complete: {newest.lacks}.")


def is_of(scan: Scan, order: Order) -> bool:
    return scan.slide == order.slide and agree(scan.slide_issuer, order.slide_issuer)


def agree(one: str, other: str) -> bool:
    """Of details that either side may leave out."""
    return not (one and other) or one.casefold() == other.casefold()


def _doubt(order: Order, route: Route, scan: Scan) -> str:
    differing = {
        "patient": scan.patient != order.patient or not agree(scan.patient_issuer, order.patient_issuer),
        "date of birth": not agree(scan.birth_date, order.birth_date),
        "accession number": not agree(scan.accession, order.accession),
    }
    if details := [name for name, differs in differing.items() if differs]:
        return f"The scan's {' and '.join(details)} and the order's are not the same."
    if not (stated := [stains for stains in (scan.stains, [order.stain] if order.stain else []) if stains]):
        return "" if route.accept_unstated_stain else "Neither the scan nor the order states the stain."
    return next(filter(None, (stain_doubt(route.stains, stains) for stains in stated)), "")
