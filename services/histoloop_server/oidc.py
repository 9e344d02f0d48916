"""The site's OpenID Connect provider."""

import json
import urllib.request
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from histoloop.errors import Outage, SetupError
from histoloop_server import settings

TIMEOUT_S = 10


@dataclass(frozen=True)
class Provider:
    issuer: str
    client_id: str

    @classmethod
    def from_environment(cls) -> "Provider | None":
        issuer = settings.encrypted("OIDC_ISSUER")
        return cls(issuer, settings.required("OIDC_CLIENT_ID", "the audience of users' tokens")) if issuer else None

    @cached_property
    def metadata(self) -> dict[str, Any]:
        url = f"{self.issuer.rstrip('/')}/.well-known/openid-configuration"
        try:
            with urllib.request.urlopen(url, timeout=TIMEOUT_S, context=settings.trusting()) as reply:
                found: dict[str, Any] = json.load(reply)
        except (OSError, ValueError) as error:
            raise Outage(f"The sign-in provider does not answer at {url} ({error}).") from error
        if found.get("issuer") != self.issuer:
            raise SetupError(
                f"The sign-in provider calls itself {found.get('issuer')!r}. Set HISTOLOOP_OIDC_ISSUER to that."
            )
        return found
