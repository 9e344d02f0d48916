"""The site file: one TOML file that says whom to talk to, and which model reads what."""

import os
import ssl
import tomllib
from pathlib import Path
from typing import Annotated, Self

import pydantic
from pydantic import AfterValidator, Field, FilePath, PositiveFloat, model_validator

from histoloop.dicomweb.pacs import DicomWeb, authorization, checked_url
from histoloop.errors import Error, InvalidInput
from histoloop.hosts import is_loopback
from histoloop_server.hospital.hl7.orders import Fields
from histoloop_server.hospital.hl7.results import Parties
from histoloop_server.hospital.stains import H_AND_E

Port = Annotated[int, Field(ge=1, le=65535)]
Title = Annotated[str, Field(pattern=r"^[ -\[\]-~]{1,16}$")]


def _is_set(name: str) -> str:
    if name and not os.environ.get(name):
        raise ValueError("the environment has no variable of that name")
    return name


Variable = Annotated[str, AfterValidator(_is_set)]


class _Table(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(extra="forbid", frozen=True)


class Route(_Table):
    model: str
    project: str = ""
    tests: list[str] = []
    stains: list[str] = list(H_AND_E)
    accept_unstated_stain: bool = False
    final: bool = False


class Web(_Table):
    url: str
    token_env: Variable = ""
    user: str = ""
    password_env: Variable = ""
    ca: FilePath | None = None
    insecure: bool = False

    @model_validator(mode="after")
    def _check(self) -> Self:
        checked_url(self.url, self.insecure)
        return self

    @property
    def credentials(self) -> dict[str, str]:
        token, password = (os.environ.get(name, "") for name in (self.token_env, self.password_env))
        return {"token": token, "user": self.user, "password": password}

    @property
    def headers(self) -> dict[str, str]:
        return authorization(**self.credentials)

    def dicomweb(self) -> DicomWeb:
        return DicomWeb(self.url, **self.credentials, ca=self.ca or "", insecure=self.insecure)


class _Socket(_Table):
    port: Port
    certificate: FilePath | None = None
    key: FilePath | None = None
    ca: FilePath | None = None


class _Listening(_Socket):
    host: str = "127.0.0.1"

    def context(self) -> ssl.SSLContext | None:
        """With a `ca`, callers need a certificate from it."""
        if self.certificate is None:
            return None
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=self.ca)
        context.load_cert_chain(self.certificate, self.key)
        context.verify_mode = ssl.CERT_REQUIRED if self.ca else ssl.CERT_NONE
        return context

    @model_validator(mode="after")
    def _check_tls(self) -> Self:
        if (self.ca or self.key) and not self.certificate:
            raise ValueError("TLS needs a `certificate` too")
        self.context()
        return self


class _Peer(_Socket):
    host: str
    tls: bool = False

    def context(self) -> ssl.SSLContext | None:
        if not (self.tls or self.ca or self.certificate):
            return None
        context = ssl.create_default_context(cafile=self.ca)
        if self.certificate:
            context.load_cert_chain(self.certificate, self.key)
        return context


class Orders(_Listening):
    allowed: list[pydantic.IPvAnyNetwork] = []
    fields: Fields = Fields()

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not (is_loopback(self.host) or self.allowed or self.ca):
            raise ValueError("beyond this machine, list the LIS's addresses in `allowed`, or give its `ca`")
        return self


class Receiving(_Listening):
    ae_title: Title = "HISTOLOOP"
    allowed: dict[Title, pydantic.IPvAnyNetwork] = Field(min_length=1)
    spool: Path


class Store(_Peer):
    ae_title: Title
    calling_ae_title: Title = "HISTOLOOP"


class Lis(_Peer):
    parties: Parties = Parties()


class Site(_Table):
    project: str
    routes: list[Route] = Field(min_length=1)
    orders: Orders
    pacs: Web | None = None
    receiver: Receiving | None = None
    store: Store | None = None
    lis: Lis | None = None
    fhir: Web | None = None
    accept_resampled: bool = False
    poll_s: PositiveFloat = 10
    settle_s: PositiveFloat = 60
    wait_hours: PositiveFloat = 72
    watch_hours: PositiveFloat = 168

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not (self.pacs or self.receiver):
            raise ValueError("slides need a way in: add [pacs] or [receiver]")
        if not (self.lis or self.fhir):
            raise ValueError("results need a way out: add [lis] or [fhir]")
        tests = [test for route in self.routes for test in route.tests or [""]]
        if len(set(tests)) < len(tests):
            raise ValueError("two routes take the same tests: give each its own `tests`")
        return self

    @property
    def spool(self) -> Path | None:
        return self.receiver.spool if self.receiver else None

    def route_of(self, test: str) -> Route | None:
        """One with no tests takes all that no other does."""
        fitting = (route for wanted in (test, "") for route in self.routes if wanted in (route.tests or [""]))
        return next(fitting, None)


def read(path: Path) -> Site:
    try:
        return Site.model_validate(tomllib.loads(path.read_text("utf-8-sig")))
    except pydantic.ValidationError as error:
        causes = "; ".join(
            f"{'.'.join(map(str, each['loc']))}: {each['msg'].removeprefix('Value error, ')}".removeprefix(": ")
            for each in error.errors()
        )
    except (OSError, ValueError, Error) as error:
        causes = str(error)
    raise InvalidInput(f"{path} cannot be used ({causes}). Mend it as the manual's hospital page describes.")
