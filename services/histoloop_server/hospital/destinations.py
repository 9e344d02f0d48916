"""Where a site's results go, and in which form."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from histoloop_server.hospital import fhir
from histoloop_server.hospital.dicom import sending
from histoloop_server.hospital.hl7 import mllp
from histoloop_server.hospital.hl7.results import oru
from histoloop_server.hospital.records import Result
from histoloop_server.hospital.site import Site


class Destination(NamedTuple):
    send: Callable[[bytes], None]
    check: Callable[[], object]


def destinations(site: Site) -> dict[str, Destination]:
    found = {}
    if store := site.store:
        peer = store.host, store.port, store.ae_title, store.calling_ae_title
        found["pacs"] = Destination(
            partial(sending.store, *peer, tls=store.context()), partial(sending.echo, *peer, tls=store.context())
        )
    elif pacs := site.pacs:
        stow = partial(sending.stow, pacs.url.rstrip("/"), headers=pacs.headers, ca_file=str(pacs.ca or ""))
        found["pacs"] = Destination(stow, partial(check_search, site))
    if lis := site.lis:
        send, check = (partial(call, lis.host, lis.port, tls=lis.context()) for call in (mllp.send, mllp.check))
        found["lis"] = Destination(send, check)
    if server := site.fhir:
        send, check = (
            partial(call, server.url, headers=server.headers, ca_file=str(server.ca or ""))
            for call in (fhir.send, fhir.check)
        )
        found["fhir"] = Destination(send, check)
    return found


def check_search(site: Site) -> None:
    if site.pacs:
        site.pacs.dicomweb().search(AccessionNumber="HISTOLOOP-CHECK")


def contents(site: Site, result: Result, objects: Sequence[bytes]) -> dict[str, Sequence[bytes]]:
    """`objects` are DICOM's."""
    return {
        "pacs": objects,
        "lis": [oru(result, site.lis.parties)] if site.lis else [],
        "fhir": [fhir.bundle(result)] if site.fhir else [],
    }
