"""Sends one DICOM file, by STOW-RS or by C-STORE."""

import json
import ssl
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from io import BytesIO
from typing import Any
from xml.etree import ElementTree

import pydicom
import requests
from pydicom import Dataset, uid
from pynetdicom.association import Association

from histoloop.errors import Error, InvalidInput, Unavailable
from histoloop_server.hospital.dicom.entity import OUT_OF_RESOURCES, TIMEOUT_S, VERIFICATION, application_entity
from histoloop_server.hospital.records import Refused

_REPLY_TIMEOUT_S = 300
_WORTH_RETRYING = {401, 403, 408, 429, *range(500, 600)}
_PROCESSING_FAILURE, _DUPLICATE, _RESOURCE_LIMITATION = 0x0110, 0x0111, 0x0213
_FAILURES = "00081198", "0008119A"
_REASON = "00081197"
_TRANSIENT = 2


def stow(url: str, content: bytes, headers: Mapping[str, str], ca_file: str = "") -> None:
    """`url` is the DICOMweb root."""
    boundary = uuid.uuid4().hex
    opening, closing = f"--{boundary}\r\nContent-Type: application/dicom\r\n\r\n", f"\r\n--{boundary}--\r\n"
    kinds = {
        "Content-Type": f'multipart/related; type="application/dicom"; boundary={boundary}',
        "Accept": "application/dicom+json",
    }
    try:
        reply = requests.post(
            f"{url.rstrip('/').removesuffix('/studies')}/studies",
            BytesIO(b"".join([opening.encode(), content, closing.encode()])),
            headers={**headers, **kinds},
            # Otherwise a .netrc file would replace the header.
            auth=(lambda request: request) if "authorization" in map(str.lower, headers) else None,
            verify=ca_file or True,
            allow_redirects=False,
            timeout=(TIMEOUT_S, _REPLY_TIMEOUT_S),
        )
    except (OSError, ValueError) as error:
        # Its text can quote the URL or a header.
        cause = type(error).__name__
        raise Unavailable(f"STOW-RS got no answer ({cause}). Check the PACS, its URL and its certificate.") from None
    status, reasons = reply.status_code, _failure_reasons(reply.content)
    if status in _WORTH_RETRYING:
        raise Unavailable(f"The PACS answered STOW-RS with HTTP {status}. Check its state and the credentials.")
    if reasons and status in (200, 202, 409):
        if failures := [reason for reason in reasons if reason != _DUPLICATE]:
            raise _failure("STOW-RS", failures[0])
    elif status not in (200, 202):
        raise Refused(f"The PACS answered STOW-RS with HTTP {status}. Check the URL, and see its log.")
    elif reasons is None and (reply.content or status == 202):
        raise Unavailable("The reply to STOW-RS does not say what was stored. Check the URL, and any proxy.")


def store(
    host: str, port: int, called_ae: str, calling_ae: str, content: bytes, tls: ssl.SSLContext | None = None
) -> None:
    dataset = pydicom.dcmread(BytesIO(content))
    syntax = dataset.file_meta.TransferSyntaxUID
    syntaxes = [syntax] if syntax.is_compressed else [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian]
    with _association(host, port, called_ae, calling_ae, tls, dataset.SOPClassUID, syntaxes) as association:
        _check("C-STORE", association.send_c_store(dataset))


def echo(host: str, port: int, called_ae: str, calling_ae: str, tls: ssl.SSLContext | None = None) -> None:
    syntaxes = [uid.ImplicitVRLittleEndian]
    with _association(host, port, called_ae, calling_ae, tls, VERIFICATION, syntaxes) as association:
        _check("C-ECHO", association.send_c_echo())


def _failure_reasons(body: bytes) -> list[int] | None:
    """None if it is not a Store Instances Response. Some servers answer in XML whatever is asked for."""
    items: list[Any]
    try:
        if body.lstrip().startswith(b"<"):
            root = ElementTree.fromstring(body)
            items = [item for tag in _FAILURES for item in root.findall(f"*[@tag='{tag}']/*")]
            stated = [item.findtext(f"*[@tag='{_REASON}']/*") for item in items]
            if not root.tag.endswith("NativeDicomModel"):
                return None
        else:
            reply = json.loads(body)
            reply = reply[0] if isinstance(reply, list) else reply
            items = [item for tag in _FAILURES for item in reply.get(tag, {}).get("Value") or ()]
            stated = [item.get(_REASON, {}).get("Value", [None])[0] for item in items]
        return [int(reason or _PROCESSING_FAILURE) for reason in stated]
    except (ElementTree.ParseError, AttributeError, LookupError, TypeError, ValueError):
        return None


def _failure(service: str, status: int) -> Error:
    if status & 0xFF00 == OUT_OF_RESOURCES or status == _RESOURCE_LIMITATION:
        return Unavailable(f"The PACS is out of resources ({service} status 0x{status:04X}).")
    return Refused(f"The PACS refused {service} with status 0x{status:04X}. See its log.")


def _check(service: str, reply: Dataset) -> None:
    if "Status" not in reply:
        raise Unavailable(f"The PACS did not answer {service}.")
    is_warning = reply.Status & 0xF000 == 0xB000 or reply.Status in (0x0001, 0x0107, 0x0116)
    if reply.Status not in (0, _DUPLICATE) and not is_warning:
        raise _failure(service, reply.Status)


@contextmanager
def _association(
    host: str,
    port: int,
    called_ae: str,
    calling_ae: str,
    tls: ssl.SSLContext | None,
    sop_class: uid.UID,
    syntaxes: list[uid.UID],
) -> Iterator[Association]:
    entity, peer = application_entity(calling_ae), f"{called_ae} at {host}:{port}"
    entity.add_requested_context(sop_class, list(syntaxes))
    try:
        association = entity.associate(host, port, ae_title=called_ae, tls_args=(tls, host) if tls else None)
    except OSError:
        raise Unavailable(f"{peer} cannot be reached. Check the host's name.") from None
    except ValueError as error:
        raise InvalidInput(f"{peer} cannot be called: {error}") from None
    if association.is_rejected and (answer := association.acceptor.primitive):
        kind = Unavailable if answer.result == _TRANSIENT else Refused
        raise kind(f"{peer} rejected {calling_ae}: {answer.reason_str}. Check the AE titles on both sides.")
    if association.rejected_contexts:
        raise Refused(f"{peer} does not accept {sop_class.name}. Allow it there.")
    if not association.is_established:
        raise Unavailable(f"{peer} does not answer. Check that it runs, and whether it uses TLS.")
    try:
        yield association
    except RuntimeError:
        raise Unavailable(f"{peer} ended the association early.") from None
    finally:
        association.release()
