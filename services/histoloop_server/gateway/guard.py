"""Keeps other sites out, and the page from loading or running anything but its own files."""

import re

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

# Any port, for a reader who comes through a tunnel. Another name would be a site that has pointed itself at loopback.
_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d{1,5})?")
_LARGEST_BODY = 1 << 20
# The hash of the page's one style element, which is empty.
_NO_STYLE = "sha256-47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU="
_HEADERS = {
    "Content-Security-Policy": (
        f"default-src 'none'; script-src 'self'; style-src 'self' '{_NO_STYLE}'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    # Patients' pictures stay out of the browser's disk cache.
    "Cache-Control": "no-store",
}


class Guard:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        refusal = _refusal(Headers(scope=scope)) if scope["type"] == "http" else None
        await (refusal or self._app)(scope, receive, send_with_headers)


def _refusal(headers: Headers) -> JSONResponse | None:
    host, length = headers.get("host", ""), headers.get("content-length", "0")
    if not _OWN_HOST.fullmatch(host):
        return JSONResponse({"error": "This page answers only at 127.0.0.1 or localhost."}, 421)
    if headers.get("origin", f"http://{host}") != f"http://{host}":
        return JSONResponse({"error": "Requests from other sites are refused."}, 403)
    if "transfer-encoding" in headers or int(length) > _LARGEST_BODY:
        return JSONResponse({"error": "A request must state its length, which is at most 1 MiB."}, 413)
    return None
