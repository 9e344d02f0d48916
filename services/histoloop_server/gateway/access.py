"""Who is asking. The token travels in a header, as a cookie would also go to every other port of this machine."""

from typing import Annotated
from urllib.parse import unquote

from fastapi import APIRouter, Body, Depends, Header, Request

from histoloop.client import Client, Reader
from histoloop.errors import AccessDenied, Forbidden
from histoloop_server.observing import stages

logins = APIRouter()


def _reader(
    request: Request, authorization: Annotated[str, Header()] = "", x_project: Annotated[str, Header()] = ""
) -> Reader:
    """Each call of the reader's is made with that token, so the orchestrator judges and audits it."""
    client: Client = request.app.state.client
    return client.reader(authorization.removeprefix("Bearer "), unquote(x_project), stages.outgoing())


AnyReader = Annotated[Reader, Depends(_reader)]


def as_owner(reader: AnyReader) -> Reader:
    if not reader.is_owner:
        raise Forbidden("Only an admin of the project can do this.")
    return reader


Owner = Annotated[Reader, Depends(as_owner)]


def _annotator(reader: AnyReader) -> Reader:
    if reader.role == "viewer":
        raise Forbidden("A viewer cannot label. Ask an admin of the project for the role annotator.")
    return reader


Annotator = Annotated[Reader, Depends(_annotator)]


@logins.post("/login")
def login(request: Request, code: Annotated[str, Body(embed=True)]) -> dict[str, str]:
    if token := request.app.state.codes.pop(code, None):
        return {"token": token}
    raise AccessDenied("This link has been used. Open the one that the terminal shows.")
