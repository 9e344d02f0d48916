"""Takes slides by C-STORE from the senders that are allowed."""

import ipaddress
import logging
import socketserver
import ssl
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

from pydicom import Dataset, uid
from pynetdicom import evt
from pynetdicom.dimse_primitives import C_STORE
from pynetdicom.pdu_primitives import A_ASSOCIATE
from pynetdicom.presentation import PresentationContext, build_context
from pynetdicom.transport import ThreadedAssociationServer

from histoloop.errors import InvalidInput, SetupError
from histoloop_server.hospital.dicom.entity import OUT_OF_RESOURCES, TIMEOUT_S, VERIFICATION, application_entity
from histoloop_server.hospital.dicom.spooling import PARTIAL, Arrival, SpoolingProvider

_SYNTAXES = {
    uid.ExplicitVRLittleEndian,
    uid.ImplicitVRLittleEndian,
    uid.RLELossless,
    uid.JPEGBaseline8Bit,
    uid.JPEGExtended12Bit,
    *uid.JPEGLSTransferSyntaxes,
    *uid.JPEG2000TransferSyntaxes,
    *(f"1.2.840.10008.1.2.4.{jpeg_xl}" for jpeg_xl in (110, 111, 112)),
}
_SLIDE = uid.VLWholeSlideMicroscopyImageStorage
_PDU_BYTES = 1 << 20
_DOES_NOT_MATCH = 0xA900
_UNKNOWN_CALLER = 1, 1, 3

_log = logging.getLogger(__name__)


class Receiver:
    """`allowed` maps a calling AE title to the address or network that it may call from."""

    def __init__(
        self,
        host: str,
        port: int,
        ae_title: str,
        allowed: Mapping[str, str],
        spool: Path,
        tls: ssl.SSLContext | None = None,
    ) -> None:
        self.port, self._host, self._spool, self._tls = port, host, spool, tls
        try:
            self._allowed = {title.strip(): ipaddress.ip_network(at, strict=False) for title, at in allowed.items()}
        except ValueError as error:
            raise InvalidInput(f"Among the allowed senders, {error}. Write it as 10.0.0.5 or 10.0.0.0/24.") from None
        self._entity = application_entity(ae_title)
        self._entity.require_called_aet, self._entity.maximum_pdu_size = True, _PDU_BYTES
        self._entity.add_supported_context(VERIFICATION)
        self._server: socketserver.TCPServer | None = None

    def start(self) -> None:
        handlers: list[Any] = [(evt.EVT_REQUESTED, self._admit), (evt.EVT_C_STORE, _store), (evt.EVT_CONN_CLOSE, _tidy)]
        try:
            self._spool.mkdir(parents=True, exist_ok=True)
            self._server = server = self._entity.make_server(
                (self._host, self.port), ssl_context=self._tls, evt_handlers=handlers, server_class=_Server
            )
        except OSError as error:
            raise SetupError(
                f"The DICOM receiver cannot start on {self._host}:{self.port}: {error}. Check its address and folder."
            ) from None
        for abandoned in self._spool.glob(f"{PARTIAL}*"):
            abandoned.unlink(missing_ok=True)
        self.port = int(server.server_address[1])
        threading.Thread(target=server.serve_forever, args=[0.1], name="dicom-receiver", daemon=True).start()

    def stop(self) -> None:
        if server := self._server:
            self._server = None
            socketserver.TCPServer.shutdown(server)
            server.server_close()
            self._entity.shutdown()

    def _admit(self, event: evt.Event) -> None:
        association = event.assoc
        request = cast(A_ASSOCIATE, association.requestor.primitive)
        title, address = request.calling_ae_title.strip(), ipaddress.ip_address(association.requestor.address)
        if (getattr(address, "ipv4_mapped", None) or address) in self._allowed.get(title, ()):
            association.dimse = SpoolingProvider(association, self._spool)
            association.acceptor.supported_contexts = [*self._entity.supported_contexts, *_slide_contexts(request)]
        else:
            _log.warning("Rejected %r at %s, which is not among the allowed DICOM senders.", title, address)
            association.acse.send_reject(*_UNKNOWN_CALLER)
            association.kill()


class _Server(ThreadedAssociationServer):
    """Does the TLS handshake in the caller's own thread, so that a silent caller holds up no other."""

    daemon_threads = True

    def get_request(self) -> Any:
        return socketserver.TCPServer.get_request(self)

    def finish_request(self, request: Any, client_address: Any) -> None:
        if self.ssl_context:
            request.settimeout(TIMEOUT_S)
            try:
                request = self.ssl_context.wrap_socket(request, server_side=True)
            except OSError as error:
                _log.warning("The TLS handshake with %s failed: %s", client_address[0], error)
                return
        super().finish_request(request, client_address)


def _slide_contexts(request: A_ASSOCIATE) -> list[PresentationContext]:
    """In the sender's order of transfer syntaxes, so that it need not transcode."""
    offers = [each for each in request.presentation_context_definition_list if each.abstract_syntax == _SLIDE]
    syntaxes = [syntax for offer in offers for syntax in offer.transfer_syntax if syntax in _SYNTAXES]
    return [build_context(_SLIDE, list(dict.fromkeys(syntaxes)))] if syntaxes else []


def _store(event: evt.Event) -> Dataset:
    arrival, reply = cast(Arrival, cast(C_STORE, event.request).DataSet), Dataset()
    try:
        arrival.keep()
        reply.Status = 0
    except OSError as error:
        _log.error("An instance could not be spooled: %s.", error.strerror)
        reply.Status = OUT_OF_RESOURCES
    except InvalidInput as error:
        _log.warning("Refused an instance from %s. %s.", event.assoc.requestor.ae_title, error)
        reply.Status, reply.ErrorComment = _DOES_NOT_MATCH, str(error)
    finally:
        arrival.discard()
    return reply


def _tidy(event: evt.Event) -> None:
    if isinstance(event.assoc.dimse, SpoolingProvider):
        event.assoc.dimse.discard_unfinished()
