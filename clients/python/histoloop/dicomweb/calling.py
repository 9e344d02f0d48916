"""Requests to one DICOMweb server, and to no other."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import requests
from requests_toolbelt.multipart import decoder

from histoloop.errors import AccessDenied, InvalidInput, NotFound, Outage, Unavailable

_TIMEOUT_S = 10, 120
_CHUNK_BYTES = 1 << 20


class Declined(InvalidInput):
    """The server will not give it in that form."""


class Caller:
    def __init__(self, url: str, headers: Mapping[str, str], ca: str) -> None:
        self.url, self._verify = url, ca or True
        self._session = requests.Session()
        self._session.headers.update(headers)

    def json(self, route: str, query: Mapping[str, Any] | None = None) -> list[dict[str, Any]]:
        reply = self._get(route, "application/dicom+json", query)
        try:
            return [dict(each) for each in reply.json()] if reply.content else []
        except (ValueError, TypeError) as error:
            raise Unavailable(f"{self.url} did not answer as DICOMweb does. Check the URL's path.") from error

    def parts(self, route: str, media_type: str, syntax: str = "") -> list[tuple[str, bytes]]:
        """Each with its content type."""
        reply = self._get(route, _multipart(media_type, syntax))
        if not (own := reply.headers.get("Content-Type", "")).startswith("multipart/"):
            return [(own, reply.content)]
        parts = decoder.MultipartDecoder.from_response(reply).parts
        return [(f"{part.headers.get(b'Content-Type', b'').decode()}; {own}", part.content) for part in parts]

    def download(self, route: str, path: Path) -> None:
        """One instance as it is stored, which is never held whole in memory."""
        with self._get(route, _multipart("application/dicom", "*"), stream=True) as reply, path.open("w+b") as file:
            if not (named := re.search(r'boundary="?([^";]+)', reply.headers.get("Content-Type", ""))):
                raise Declined(f"{self.url} did not answer with a multipart message.")
            try:
                chunks = reply.iter_content(_CHUNK_BYTES)
                start = next(chunks, b"")
                while b"\r\n\r\n" not in start.lstrip() and len(start) < _CHUNK_BYTES and (more := next(chunks, b"")):
                    start += more
                file.write(start.lstrip().partition(b"\r\n\r\n")[2])
                file.writelines(chunks)
            except requests.RequestException:
                raise Outage(f"{self.url} broke off its answer. Try again.") from None
            last = file.seek(max(0, file.tell() - _CHUNK_BYTES))
            if (end := file.read().rfind(f"\r\n--{named[1]}--".encode())) < 0:
                raise Unavailable(f"{self.url} broke off its answer. Try again.")
            file.truncate(last + end)

    def _get(
        self, route: str, accepted: str, query: Mapping[str, Any] | None = None, stream: bool = False
    ) -> requests.Response:
        try:
            reply = self._session.get(
                f"{self.url}/{route}",
                params=query,
                headers={"Accept": accepted},
                timeout=_TIMEOUT_S,
                verify=self._verify,
                allow_redirects=False,
                stream=stream,
            )
        except OSError as error:
            # Its own words would quote the query, and so the patient.
            advice = "Check its certificate, or give `ca`" if "SSL" in type(error).__name__ else "Check that it is up"
            raise Outage(f"{self.url} cannot be reached ({type(error).__name__}). {advice}.") from None
        said = f"{self.url} answered {reply.status_code}."
        if reply.status_code in (401, 403):
            raise AccessDenied(f"{said} Check the token, or the user and password.")
        if reply.status_code in (404, 410):
            raise NotFound(f"{said} Check the URL's path, and that it still has the slide.")
        if reply.status_code in (400, 406, 415, 501):
            raise Declined(f"{said} It does not support that request.")
        if reply.status_code >= 300:
            raise Unavailable(f"{said} {'Give the URL that it redirects to' if reply.is_redirect else 'Try again'}.")
        return reply


def _multipart(media_type: str, syntax: str) -> str:
    return f'multipart/related; type="{media_type}"' + (f"; transfer-syntax={syntax}" if syntax else "")
