"""Checks the tokens of the sign-in provider."""

from functools import cached_property

import jwt

from histoloop.errors import AccessDenied, Outage
from histoloop_server import settings
from histoloop_server.oidc import TIMEOUT_S, Provider

# None of them takes a shared secret, so a public key can never be passed off as one.
_ALGORITHMS = ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA"]
_CLOCK_SLACK_S = 30


class SignIn:
    def __init__(self, provider: Provider) -> None:
        self._provider = provider
        self._name_claim = settings.text("OIDC_NAME_CLAIM", "preferred_username")
        self._groups_claim = settings.text("OIDC_GROUPS_CLAIM", "groups")

    def name_and_groups(self, token: str) -> tuple[str, list[str]]:
        try:
            claims = jwt.decode(
                token,
                self._keys.get_signing_key_from_jwt(token),
                _ALGORITHMS,
                options={"require": ["exp", self._name_claim]},
                audience=self._provider.client_id,
                issuer=self._provider.issuer,
                leeway=_CLOCK_SLACK_S,
            )
        except jwt.PyJWKClientConnectionError as error:
            raise Outage(f"The sign-in provider's keys cannot be fetched ({error}).") from error
        except jwt.PyJWTError as error:
            raise AccessDenied(f"The sign-in is not valid ({error}). Sign in again.") from None
        groups = claims.get(self._groups_claim) or []
        return str(claims[self._name_claim]), [*map(str, groups if isinstance(groups, list) else [groups])]

    @cached_property
    def _keys(self) -> jwt.PyJWKClient:
        return jwt.PyJWKClient(self._provider.metadata["jwks_uri"], timeout=TIMEOUT_S, ssl_context=settings.trusting())
