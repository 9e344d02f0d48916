"""What an integration engineer asks of a site: whether it is connected, and what is stuck."""

from collections.abc import Callable
from functools import partial

from histoloop.cells.model import CellModel
from histoloop.cli.options import Report
from histoloop.client import Client
from histoloop.errors import Error
from histoloop_server.hospital import inbox, outbox
from histoloop_server.hospital.destinations import check_search, destinations
from histoloop_server.hospital.dicom.scans import Scans
from histoloop_server.hospital.matching import is_of
from histoloop_server.hospital.models import model_of
from histoloop_server.hospital.site import Route, Site


def check(client: Client, site: Site) -> Report:
    def check_model(route: Route) -> None:
        model = model_of(client.project(route.project or site.project), route)
        if (model if isinstance(model, CellModel) else model.card()).is_flagged:
            raise Error("It learnt from a patient who has been erased. Freeze another.")

    checks: dict[str, Callable[[], object]] = {"inbox": lambda: client.project(site.project).ledger.get("order", "-")}
    for route in site.routes:
        checks[f"model {route.model} for {', '.join(route.tests) or 'any test'}"] = partial(check_model, route)
    checks |= {"slides from pacs": partial(check_search, site)} if site.pacs else {}
    checks |= {f"results to {name}": each.check for name, each in destinations(site).items()}
    outcomes = dict.fromkeys(checks, "ok")
    for name, own in checks.items():
        try:
            own()
        except Error as error:
            outcomes[name] = str(error)
    return Report(
        "\n".join(f"{name}: {text}" for name, text in outcomes.items()), outcomes, {*outcomes.values()} == {"ok"}
    )


def listing(client: Client, site: Site, everything: bool) -> Report:
    """Unless `everything`, only what is unfinished."""
    ledger = client.project(site.project).ledger
    orders = inbox.find(ledger)
    rows: list[tuple[str, ...]] = [
        (work.key, "order", work.state, work.order.slide, work.note)
        for work in orders
        if everything or work.state not in ("reported", "cancelled", "closed")
    ]
    rows += [
        (entry.topic, f"to {entry.body['to']}", entry.state, entry.body["slide"], entry.body["note"])
        for entry in ledger.find(outbox.KIND, () if everything else ("pending", "refused"))
    ]
    rows += [
        (scan.uid, "scan", "unmatched", scan.slide, "")
        for scan in Scans(site, 0).in_spool()
        if not any(is_of(scan, work.order) for work in orders)
    ]
    lines = (f"{key:16}  {kind:7}  {state:11}  {slide}  {note}".rstrip() for key, kind, state, slide, note in rows)
    text = "\n".join("".join(letter if letter.isprintable() else "?" for letter in line) for line in lines)
    data = [dict(zip(("key", "kind", "state", "slide", "note"), row, strict=True)) for row in rows]
    return Report(text or "Nothing is waiting.", data)


def retry(client: Client, site: Site, wanted: str) -> Report:
    count = inbox.retry(client.project(site.project).ledger, wanted)
    return Report(f"{count:,} orders and deliveries will be tried again.", {"retried": count})
