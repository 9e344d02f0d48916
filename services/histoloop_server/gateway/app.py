"""The web application: the page's files, its API, and the errors that it gives."""

from pathlib import Path

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles

from histoloop import errors
from histoloop.client import Client
from histoloop_server.gateway import (
    cell_effort,
    cell_results,
    correcting,
    labelling,
    overview,
    owning,
    results,
    sign_in,
    viewing,
)
from histoloop_server.gateway.access import logins
from histoloop_server.gateway.guard import Guard
from histoloop_server.oidc import Provider

_PAGE = Path(__file__).with_name("static")
# The page keeps an answer and sends it again after any other status, and sets it aside after these.
_STATUSES: dict[type[Exception], int] = {
    errors.InvalidInput: 400,
    errors.AccessDenied: 401,
    errors.Forbidden: 403,
    errors.NotFound: 404,
    errors.AlreadyExists: 409,
    errors.UnreadableFile: 410,
}


def create_app(client: Client, codes: dict[str, str], public_url: str) -> FastAPI:
    """`codes` has the token for each code that may be exchanged once. With no `public_url`, it is for loopback."""
    if not (_PAGE / "index.html").is_file():
        raise errors.SetupError("The labelling page has not been built. Install histoloop with pip, which builds it.")
    app = FastAPI(openapi_url=None)
    app.state.client, app.state.codes, app.state.provider = client, codes, Provider.from_environment()
    for router in (
        logins,
        sign_in.router,
        labelling.router,
        viewing.router,
        overview.router,
        owning.router,
        results.router,
        correcting.router,
        cell_effort.router,
        cell_results.router,
    ):
        app.include_router(router, prefix="/api")
    app.mount("/", StaticFiles(directory=_PAGE, html=True))
    app.add_exception_handler(errors.Error, _refusal)
    app.add_exception_handler(RequestValidationError, _malformed)
    app.add_middleware(Guard, public_url)
    return app


def _refusal(request: Request, error: Exception) -> JSONResponse:
    return JSONResponse({"error": str(error)}, _STATUSES.get(type(error), 503))


def _malformed(request: Request, error: Exception) -> JSONResponse:
    assert isinstance(error, RequestValidationError)
    problems = "; ".join(f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors()[:3])
    return JSONResponse({"error": f"The request is malformed ({problems}). Reload the page."}, 400)
