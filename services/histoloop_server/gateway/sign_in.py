"""Signing in at the site's provider, by an authorisation code with PKCE. The browser keeps all the state."""

import json
import urllib.request
from typing import Annotated
from urllib.error import HTTPError
from urllib.parse import urlencode

from fastapi import APIRouter, Body, Request

from histoloop.errors import AccessDenied, NotFound, Outage
from histoloop_server import settings
from histoloop_server.oidc import TIMEOUT_S, Provider

router = APIRouter()
Text = Annotated[str, Body()]


@router.get("/sign-in")
def where_to_sign_in(request: Request) -> dict[str, str]:
    """The page adds its own state and challenge. The address is empty if there is no provider."""
    if not (provider := request.app.state.provider):
        return {"address": ""}
    scope = settings.text("OIDC_SCOPE", "openid profile")
    query = urlencode({"response_type": "code", "scope": scope, **_client(request, provider)})
    endpoint = provider.metadata["authorization_endpoint"]
    return {"address": f"{endpoint}{'&' if '?' in endpoint else '?'}{query}"}


@router.post("/sign-in")
def sign_in(request: Request, code: Text, verifier: Text) -> dict[str, str]:
    """The orchestrator checks the token, on every call."""
    if not (provider := request.app.state.provider):
        raise NotFound("This site has no sign-in provider. Open the link that you were sent.")
    form = {"grant_type": "authorization_code", "code": code, "code_verifier": verifier, **_client(request, provider)}
    form |= {"client_secret": secret} if (secret := settings.text("OIDC_CLIENT_SECRET")) else {}
    try:
        with urllib.request.urlopen(
            provider.metadata["token_endpoint"], urlencode(form).encode(), TIMEOUT_S, context=settings.trusting()
        ) as reply:
            return {"token": json.load(reply)["id_token"]}
    except (HTTPError, KeyError, ValueError) as error:
        raise AccessDenied(f"The sign-in provider refused ({error}). Sign in again.") from None
    except OSError as error:
        raise Outage(f"The sign-in provider does not answer ({error}).") from error


def _client(request: Request, provider: Provider) -> dict[str, str]:
    return {"client_id": provider.client_id, "redirect_uri": str(request.base_url)}
