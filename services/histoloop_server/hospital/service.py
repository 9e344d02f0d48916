"""The life of the hospital service's process."""

import logging
import threading
import time
from collections.abc import Callable
from functools import partial

from histoloop.client import Client
from histoloop_server.hospital import inbox
from histoloop_server.hospital.destinations import destinations
from histoloop_server.hospital.dicom.receiver import Receiver
from histoloop_server.hospital.hl7.mllp import Listener
from histoloop_server.hospital.models import model_of
from histoloop_server.hospital.outbox import Courier
from histoloop_server.hospital.routing import Router
from histoloop_server.hospital.site import Site

_log = logging.getLogger(__name__)


def serve(client: Client, site: Site, ready: Callable[[], None]) -> None:
    """Until it is interrupted."""
    ledger, orders = client.project(site.project).ledger, site.orders
    for route in site.routes:
        model_of(client.project(route.project or site.project), route)
    allowed = [str(network) for network in orders.allowed]
    Listener(orders.host, orders.port, orders.fields, partial(inbox.accept, ledger), orders.context(), allowed).start()
    if own := site.receiver:
        callers = {title: str(network) for title, network in own.allowed.items()}
        Receiver(own.host, own.port, own.ae_title, callers, own.spool, own.context()).start()
    for name, destination in destinations(site).items():
        deliver = Courier(ledger, name, destination.send).deliver
        threading.Thread(target=_repeat, args=[deliver, site.poll_s], daemon=True).start()
    ready()
    _repeat(Router(client, site).step, site.poll_s)


def _repeat(step: Callable[[], bool | None], pause_s: float) -> None:
    """Sooner after a step that says it is busy."""
    while True:
        is_busy: bool | None = False
        try:
            is_busy = step()
        except Exception as error:
            _log.error("step failed", exc_info=error)
        time.sleep(min(pause_s, 1) if is_busy else pause_s)
