"""What a served process reads from its environment."""

import os
import ssl
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from histoloop.errors import SetupError
from histoloop.hosts import is_loopback

SHORTEST_SECRET = 32


def text(name: str, default: str = "") -> str:
    return os.environ.get(f"HISTOLOOP_{name}", "").strip() or default


def number(name: str, default: float) -> float:
    try:
        if (value := float(text(name) or default)) > 0:
            return value
    except ValueError:
        pass
    raise SetupError(f"HISTOLOOP_{name} is {text(name)!r}. Set it to a number above zero, or unset it.")


def required(name: str, purpose: str) -> str:
    if not (value := text(name)):
        raise SetupError(f"HISTOLOOP_{name} is not set. It is {purpose}.")
    return value


def file(name: str) -> Path | None:
    if (given := text(name)) and not os.access(given, os.R_OK):
        raise SetupError(f"HISTOLOOP_{name} names {given}, which cannot be read. Check the path and its permissions.")
    return Path(given) if given else None


def trusting() -> ssl.SSLContext:
    """The system's authorities, and the site's own."""
    context = ssl.create_default_context()
    if authority := file("TLS_CA"):
        context.load_verify_locations(authority)
    return context


def encrypted(name: str) -> str:
    """An HTTP URL that secrets may be sent to; or empty if it is not set."""
    parts = urlsplit(url := text(name))
    if url and not (
        parts.hostname and (parts.scheme == "https" or (parts.scheme == "http" and is_loopback(parts.hostname)))
    ):
        raise SetupError(f"HISTOLOOP_{name} is {url!r}. Give an https:// URL; http:// is only for this machine.")
    return url


def host_and_port(name: str, default: str) -> tuple[str, int]:
    try:
        parts = urlsplit(f"//{text(name, default)}")
        if parts.hostname and parts.port is not None:
            return parts.hostname, parts.port
    except ValueError:
        pass
    raise SetupError(f"HISTOLOOP_{name} is {text(name)!r}. Give a host and a port, such as 0.0.0.0:7000.")


@dataclass(frozen=True)
class Listening:
    """`tls` has the files of the certificate and of its key."""

    host: str = "127.0.0.1"
    port: int = 0
    tls: tuple[Path, Path] | None = None

    @classmethod
    def from_environment(cls, port: int) -> "Listening":
        """A `port` other than 0 goes before the environment's."""
        (host, own_port), certificate, key = host_and_port("LISTEN", "127.0.0.1:0"), file("TLS_CERT"), file("TLS_KEY")
        if not (certificate and key):
            if certificate or key or not is_loopback(host):
                raise SetupError(f"Listening on {host} needs both HISTOLOOP_TLS_CERT and HISTOLOOP_TLS_KEY. Set them.")
            return cls(host, port or own_port)
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate, key, password="")
        except ssl.SSLError as error:
            raise SetupError(f"{certificate} and {key} are not a PEM certificate and its unencrypted key.") from error
        return cls(host, port or own_port, (certificate, key))

    def address(self, port: int) -> str:
        return f"[{self.host}]:{port}" if ":" in self.host else f"{self.host}:{port}"

    def secret(self, name: str) -> str:
        """A token from the environment. Beyond loopback, it must be there and be long."""
        if not is_loopback(self.host) and len(text(name)) < SHORTEST_SECRET:
            raise SetupError(
                f"Listening on {self.host} needs HISTOLOOP_{name}, of {SHORTEST_SECRET} or more random characters."
            )
        return text(name)
