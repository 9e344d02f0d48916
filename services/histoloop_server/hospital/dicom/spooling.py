"""Writes an instance into the spool while it arrives.

pynetdicom's own way uses the system's temporary folder, leaves broken transfers there, and cannot answer a full disk.
"""

import contextlib
import os
import re
import uuid
from io import BytesIO
from pathlib import Path
from typing import Any

import pydicom
from pynetdicom.association import Association
from pynetdicom.dimse import DIMSEServiceProvider
from pynetdicom.dimse_messages import DIMSEMessage
from pynetdicom.dsutils import create_file_meta, encode_file_meta
from pynetdicom.pdu_primitives import P_DATA

from histoloop.errors import InvalidInput

PARTIAL = ".arriving-"
_UID = re.compile(r"(?=.{1,64}\Z)[0-9]+(\.[0-9]+)*")
_NAMES = ["SOPClassUID", "SeriesInstanceUID", "SOPInstanceUID"]


class Arrival(BytesIO):
    """Takes the place of a message's buffer."""

    def __init__(self, spool: Path, association: Association, message: DIMSEMessage) -> None:
        self._path, self._association, self._message = spool / f"{PARTIAL}{uuid.uuid4().hex}", association, message
        self._is_begun = False
        self._error: OSError | None = None

    def write(self, fragment: Any) -> int:
        """After a failure the rest is dropped, so that the sender still gets an answer."""
        if not self._error:
            try:
                with self._path.open("ab") as file:
                    file.write(fragment if self._is_begun else self._header() + fragment)
                self._is_begun = True
            except OSError as error:
                self._error = error
                self.discard()
        return len(fragment)

    def keep(self) -> None:
        """Raises OSError if the disk fails, and InvalidInput if it is not the instance that was announced."""
        if self._error:
            raise self._error
        series, instance = self._names()
        folder = self._path.parent / series
        _sync(self._path)
        folder.mkdir(exist_ok=True)
        self._path.replace(folder / f"{instance}.dcm")
        _sync(folder)
        _sync(folder.parent)

    def discard(self) -> None:
        with contextlib.suppress(OSError):
            self._path.unlink()

    def _header(self) -> bytes:
        command, contexts = self._message.command_set, self._association.accepted_contexts
        meta = create_file_meta(
            sop_class_uid=command.AffectedSOPClassUID,
            sop_instance_uid=command.AffectedSOPInstanceUID,
            transfer_syntax=next(c.transfer_syntax[0] for c in contexts if c.context_id == self._message.context_id),
        )
        return bytes(128) + b"DICM" + encode_file_meta(meta)

    def _names(self) -> tuple[str, str]:
        try:
            header = pydicom.dcmread(self._path, stop_before_pixels=True, specific_tags=list(_NAMES))
            kind, series, instance = (str(header.get(keyword)) for keyword in _NAMES)
        except Exception:
            raise InvalidInput("The data set cannot be read") from None
        if not (_UID.fullmatch(series) and _UID.fullmatch(instance)):
            raise InvalidInput("The series or instance UID is absent or malformed")
        if (kind, instance) != (header.file_meta.MediaStorageSOPClassUID, header.file_meta.MediaStorageSOPInstanceUID):
            raise InvalidInput("The data set is not the one that the command names")
        return series, instance


class SpoolingProvider(DIMSEServiceProvider):
    def __init__(self, association: Association, spool: Path) -> None:
        super().__init__(association)
        self._spool = spool
        self._arrivals: list[Arrival] = []

    def receive_primitive(self, primitive: P_DATA) -> None:
        if self.message is None:
            self.message = message = DIMSEMessage()
            message.data_set = arrival = Arrival(self._spool, self.assoc, message)
            self._arrivals.append(arrival)
        super().receive_primitive(primitive)

    def discard_unfinished(self) -> None:
        for arrival in self._arrivals:
            arrival.discard()


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
