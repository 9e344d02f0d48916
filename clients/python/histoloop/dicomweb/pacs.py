"""Searches a DICOMweb server for slides."""

import base64
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, urlsplit

from histoloop.errors import InvalidInput, Unavailable
from histoloop.exchange.extra import needing_files_extra
from histoloop.hosts import is_loopback

if TYPE_CHECKING:
    from pydicom import Dataset

_PAGE = 100
_ASKED = ("PatientID", "AccessionNumber", "NumberOfSeriesRelatedInstances")


class DicomWeb:
    def __init__(
        self,
        url: str,
        *,
        token: str = "",
        user: str = "",
        password: str = "",
        ca: str | os.PathLike[str] = "",
        insecure: bool = False,
    ) -> None:
        """Args:
        url: The root, under which /studies lies.
        token: For bearer authentication; or give `user` and `password`.
        ca: A PEM file of the site's own authority.
        insecure: Allow http:// beyond this machine.
        """
        with needing_files_extra():
            from histoloop.dicomweb.calling import Caller

        self.url, self.headers = checked_url(url, insecure), authorization(token, user, password)
        self._caller = Caller(self.url, self.headers, os.fspath(ca))

    def __repr__(self) -> str:
        return f"<DICOMweb server {self.url}>"

    def search(self, **attributes: str) -> list["Series"]:
        """The slides that have those attributes, such as `AccessionNumber="S26-1"`; with none, all."""
        from pydicom.datadict import tag_for_keyword

        if unknown := [name for name in attributes if tag_for_keyword(name) is None]:
            raise InvalidInput(f"{unknown[0]} is not a DICOM keyword. Use one such as PatientID or AccessionNumber.")
        query: dict[str, Any] = {"Modality": "SM", **attributes, "includefield": _ASKED, "limit": _PAGE}
        found, offset = dict[str, Series](), 0
        # A server may cut a page short, so only an empty one is the last.
        while page := self._caller.json("series", query | {"offset": offset}):
            offset, before = offset + len(page), len(found)
            for row in page:
                study, uid, patient, accession, count = (
                    str((row.get(f"{tag_for_keyword(name):08X}", {}).get("Value") or [""])[0] or "")
                    for name in ("StudyInstanceUID", "SeriesInstanceUID", *_ASKED)
                )
                found[uid] = Series(self, study, uid, patient, accession, int(count or 0))
            if len(found) == before and len(page) >= _PAGE:
                raise Unavailable(f"{self.url} gives the same page at every offset. Search for fewer slides at once.")
            if len(found) == before:
                break
        return list(found.values())

    def series(self, study_uid: str, series_uid: str) -> "Series":
        return Series(self, study_uid, series_uid)


@dataclass(frozen=True)
class Series:
    """One slide, which `add`, `predict` and `embed` take in place of a path. A search fills the last three fields."""

    _pacs: DicomWeb = field(repr=False)
    study_uid: str
    uid: str
    patient: str = ""
    accession: str = ""
    instances: int = 0

    @property
    def url(self) -> str:
        return f"{self._pacs.url}/{self._route}"

    def headers(self) -> list["Dataset"]:
        """Of its instances, without their pixels."""
        from histoloop.dicomweb.retrieval import headers

        return headers(self._pacs._caller, self._route)

    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Fetch its pyramid, without the label's photograph. Gives level 0's file, which is named after the slide."""
        from histoloop.dicomweb.retrieval import save

        with needing_files_extra():
            return save(self._pacs._caller, self._route, Path(folder))

    @property
    def _route(self) -> str:
        return f"studies/{quote(self.study_uid, '')}/series/{quote(self.uid, '')}"


def checked_url(url: str, insecure: bool) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.username or parts.query:
        raise InvalidInput("A server's URL is written as https://host/path, with no credentials or query in it.")
    if parts.scheme == "http" and not (insecure or is_loopback(parts.hostname)):
        raise InvalidInput(f"{url} is not encrypted. Use https://, or set `insecure` if the network can be trusted.")
    return url.rstrip("/")


def authorization(token: str, user: str, password: str) -> dict[str, str]:
    if not (token := token.strip()).isascii() or not token.isprintable():
        raise InvalidInput("The token has a line break or another odd character in it. Copy it again.")
    basic = base64.b64encode(f"{user}:{password}".encode()).decode()
    return {"Authorization": f"Bearer {token}" if token else f"Basic {basic}"} if token or user else {}
