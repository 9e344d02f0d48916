"""The end of a blind read's id, which tells the server, and nobody else, what kind of read it is.

It needs nothing stored, so an answer that arrives after its lease or its server has gone is still understood.
"""

import hmac
import secrets
from typing import Literal

from histoloop.errors import InvalidInput
from histoloop_server.orchestrator.patch_id import PatchId

Purpose = Literal["training", "validation", "test", "second", "repeat", "adjudication"]
_READS: tuple[Purpose, ...] = ("training", "validation", "test", "second", "repeat")
_NONCE_BYTES = 4


def ticketed(project_id: str, patch: PatchId, purpose: Purpose) -> str:
    return _with_nonce(project_id, patch, purpose, secrets.token_hex(_NONCE_BYTES))


def purpose_of(project_id: str, text: str) -> Purpose:
    """An id with no ticket is an ordinary answer's."""
    _, has_ticket, ticket = text.partition("~")
    if not has_ticket:
        return "training"
    for purpose in _READS:
        if text == _with_nonce(project_id, PatchId.parse(text), purpose, ticket[: 2 * _NONCE_BYTES]):
            return purpose
    raise InvalidInput(f"{text[:100]!r} is not a read that this project gave out. Use a patch's `id`.")


def _with_nonce(project_id: str, patch: PatchId, purpose: Purpose, nonce: str) -> str:
    # A project's id never leaves the server.
    signature = hmac.digest(project_id.encode(), f"{patch} {purpose} {nonce}".encode(), "sha256")
    return f"{patch}~{nonce}{signature.hex()[:12]}"
