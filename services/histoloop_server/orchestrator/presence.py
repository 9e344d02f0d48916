"""Who is attached, and so when an embedded server may exit."""

import threading
import time
from collections.abc import Callable

from histoloop.errors import Unavailable

_FIRST_CLIENT_WAIT_S = 5
# A client whose stream broke may be about to attach again.
_GRACE_S = 0.5


class Presence:
    def __init__(self, exit_when_idle: bool, has_jobs: Callable[[], bool]) -> None:
        self._exit_when_idle = exit_when_idle
        self._has_jobs = has_jobs
        self._changed = threading.Condition()
        self._clients: dict[threading.Event, str] = {}
        self._exiting = False
        self._stay_until = time.monotonic() + _FIRST_CLIENT_WAIT_S

    def arrive(self, client_id: str) -> threading.Event:
        """Gives the ticket for `lose`, which is set when the client is to go."""
        with self._changed:
            if self._exiting:
                raise Unavailable("The server is shutting down.")
            self._clients[ticket := threading.Event()] = client_id
            return ticket

    def lose(self, ticket: threading.Event) -> None:
        with self._changed:
            self._clients.pop(ticket, None)
            self._stay_until = time.monotonic() + _GRACE_S

    def leave(self, client_id: str) -> bool:
        """Says whether the server now exits."""
        with self._changed:
            self._clients = {ticket: other for ticket, other in self._clients.items() if other != client_id}
            self._exiting = self._exiting or self._is_idle()
            self._changed.notify_all()
            return self._exiting

    def dismiss(self) -> None:
        with self._changed:
            self._exiting = True
            for ticket in self._clients:
                ticket.set()

    def wait_until_idle(self) -> None:
        with self._changed:
            while not self._exiting:
                self._changed.wait(0.25)
                self._exiting = self._exiting or (time.monotonic() > self._stay_until and self._is_idle())

    def _is_idle(self) -> bool:
        return self._exit_when_idle and not self._clients and not self._has_jobs()
