"""Who is asking. The token travels in a header, as a cookie would also go to every other port of this machine."""

from typing import Annotated

from fastapi import APIRouter, Body, Depends, Header, Request

from histoloop.client import Client, Reader
from histoloop.errors import AccessDenied, Error

logins = APIRouter()


class Forbidden(Error):
    pass


def _client(request: Request) -> Client:
    client: Client = request.app.state.client
    return client


Workspace = Annotated[Client, Depends(_client)]


def _reader(client: Workspace, authorization: Annotated[str, Header()] = "") -> Reader:
    return client.reader(authorization.removeprefix("Bearer "))


AnyReader = Annotated[Reader, Depends(_reader)]


def as_owner(reader: AnyReader) -> Reader:
    if not reader.is_owner:
        raise Forbidden("Only the project's owner can do this.")
    return reader


Owner = Annotated[Reader, Depends(as_owner)]


@logins.post("/login")
def login(request: Request, code: Annotated[str, Body(embed=True)]) -> dict[str, str]:
    if token := request.app.state.codes.pop(code, None):
        return {"token": token}
    raise AccessDenied("This link has been used. Open the one that the terminal shows.")
