"""Keeps other sites out, and the page from loading or running anything but its own files."""

import re
from urllib.parse import SplitResult, urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from histoloop_server.observing import stages
from histoloop_server.observing.logs import request_id

# Any port, for a reader who comes through a tunnel. Another name would be a site that has pointed itself at loopback.
_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d{1,5})?")
_LARGEST_BODY_MIB = 1
# A field is saved whole, with thousands of outlines.
_LARGER_BODIES_MIB = {"/api/cells/saves": 16}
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
    def __init__(self, app: ASGIApp, public_url: str) -> None:
        self._app, self._public = app, urlsplit(public_url.lower())

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS | {"X-Request-Id": request_id.get()})
                # A path may hold anything, so only its route is recorded.
                facts.update(method=getattr(scope.get("route"), "path", "") or "page", outcome=str(message["status"]))
            await send(message)

        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        with stages.call("page", {}) as facts:
            refusal = _refusal(Headers(scope=scope), scope["scheme"], scope["path"], self._public)
            await (refusal or self._app)(scope, receive, send_with_headers)


def _refusal(headers: Headers, scheme: str, path: str, public: SplitResult) -> JSONResponse | None:
    host, length = headers.get("host", "").lower(), headers.get("content-length", "0")
    if host != public.netloc.removesuffix(":443") if public.netloc else not _OWN_HOST.fullmatch(host):
        return JSONResponse({"error": f"This page answers only at {public.geturl() or '127.0.0.1 or localhost'}."}, 421)
    if headers.get("origin", own := f"{public.scheme or scheme}://{host}") != own:
        return JSONResponse({"error": "Requests from other sites are refused."}, 403)
    largest_mib = _LARGER_BODIES_MIB.get(path, _LARGEST_BODY_MIB)
    if "transfer-encoding" in headers or int(length) > largest_mib << 20:
        return JSONResponse({"error": f"A request must state its length, which is at most {largest_mib} MiB."}, 413)
    return None
