"""Answering a message, and reading the answer to one."""

import secrets
from collections.abc import Sequence
from datetime import UTC, datetime

from histoloop.errors import InvalidInput, Unavailable
from histoloop_server.hospital.hl7.encoding import Cause, Rejection, Value, read, read_header, segment, timestamp
from histoloop_server.hospital.hl7.orders import RESPONSES
from histoloop_server.hospital.records import Refused

_LASTING = ("100", "101", "102", "103", "200", "201", "202", "203", "204", "205")


def acknowledge(content: bytes, error: Exception | None = None, unread: Sequence[str] = ()) -> bytes | None:
    """None if the sender asked for no answer. Any error but `InvalidInput` asks it to try again."""
    try:
        header = read_header(content)
    except Rejection:
        header = read_header(b"MSH|^~\\&")
    kind = header.text(9), header.text(9, 2)
    wanted = ("AL", "ER" if error else "SU")
    is_commit = header.text(15) in wanted
    if not is_commit and header.text(15) in ("NE", "ER", "SU") and header.text(16) not in wanted:
        return None
    cause = error.cause if isinstance(error, Rejection) else Cause.APPLICATION_INTERNAL_ERROR
    if error is None:
        code, text = "CA" if is_commit else "AA", f"Stored, but not used: {', '.join(unread)}." if unread else ""
    elif isinstance(error, InvalidInput):
        code, text = "CR" if is_commit else "AE" if kind in RESPONSES else "AR", str(error)
    else:
        code, text = "CE" if is_commit else "AR", "The message could not be stored just now. Send it again."
    text = text.encode("ascii", "replace").decode()
    response = RESPONSES.get(kind) if code in ("AA", "AE") else None
    fields: dict[int, Value] = {
        3: header.copy(5) if header.text(5) else "HISTOLOOP",
        4: header.copy(6),
        5: header.copy(3),
        6: header.copy(4),
        7: timestamp(datetime.now(UTC)),
        9: (*response, "_".join(response)) if response else ("ACK", kind[1], "ACK"),
        10: secrets.token_hex(10),
        11: header.text(11) or "P",
        12: header.text(12) or "2.5.1",
        18: header.text(18),
    }
    reply = segment("MSH", fields) + segment("MSA", {1: code, 2: header.text(10) or '""', 3: text})
    if text:
        coded = (str(cause.value), cause.name.replace("_", " ").capitalize()) if error else ("0", "Message accepted")
        reply += segment("ERR", {3: (*coded, "HL70357"), 4: "E" if error else "I", 8: text}, 2048)
    return reply.encode(header.codec, "replace")


def confirm(reply: bytes, control_id: str, peer: str) -> None:
    """Errors quote only codes, since a receiver's own words may name the patient."""
    try:
        segments = {each.name: each for each in reversed(read(reply.decode("latin-1").lstrip("ï»¿\r\n "), "latin-1"))}
        code, answered = segments["MSA"].text(1), segments["MSA"].text(2)
    except (Rejection, KeyError):
        raise Unavailable(f"{peer} sent no acknowledgement. Check that it is the LIS's MLLP port.") from None
    if answered != control_id:
        raise Unavailable(f"{peer} acknowledged another message (MSA-2). Check the LIS's interface.")
    if code in ("AA", "CA"):
        return
    if code not in ("AE", "AR", "CE", "CR"):
        raise Unavailable(f"{peer} answered with an unknown code (MSA-1). Check the LIS's interface.")
    cause = segments["ERR"].text(3) if "ERR" in segments else ""
    said = f"{peer} answered {code}" + (f" with error {cause}" if cause in (*_LASTING, "206", "207") else "")
    if code in ("AE", "CR") or cause in _LASTING:
        raise Refused(f"{said}. Look for message {control_id} in the LIS's log.")
    raise Unavailable(f"{said}. The message may be sent again.")
