"""HL7 v2 over TCP: a listener for orders and a sender of results."""

import ipaddress
import logging
import socket
import ssl
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from histoloop.errors import InvalidInput, SetupError, Unavailable
from histoloop_server.hospital.hl7.acknowledgements import acknowledge, confirm
from histoloop_server.hospital.hl7.encoding import Rejection, read_header
from histoloop_server.hospital.hl7.orders import Fields, Message, parse

MOST_BYTES = 1 << 20
MOST_CONNECTIONS = 64
_TIMEOUT_S = 30.0
_START, _END = b"\x0b", b"\x1c\r"

_log = logging.getLogger(__name__)


class _BadFrame(Rejection):
    def __init__(self, text: str, beginning: bytes) -> None:
        super().__init__(text)
        self.beginning = beginning


class _Frames:
    def __init__(self, connection: socket.socket) -> None:
        self._connection, self._buffer = connection, b""

    def write(self, content: bytes) -> None:
        self._connection.sendall(_START + content + _END)

    def read(self, timeout_s: float, may_idle: bool = False) -> bytes:
        """Raises OSError if the connection ends, or the frame does not within `timeout_s`."""
        deadline = None if may_idle else time.monotonic() + timeout_s
        while True:
            self._buffer = self._buffer.lstrip(b"\r\n\0 ")
            if self._buffer[:1] not in (b"", _START):
                raise _BadFrame("The data has no MLLP frame. Put 0B before a message and 1C 0D after.", self._buffer)
            content, end, rest = self._buffer[1:].partition(_END)
            if len(content.removesuffix(_END[:1])) > MOST_BYTES:
                raise _BadFrame(f"The message has over {MOST_BYTES} bytes. Leave out attachments.", content)
            if end:
                self._buffer = rest
                # A sender that gave up on a message begins the next without ending it.
                return content[content.rfind(_START + b"MSH|^~") + 1 :]
            if self._buffer and deadline is None:
                deadline = time.monotonic() + timeout_s
            if deadline is not None and time.monotonic() >= deadline:
                raise TimeoutError("timed out")
            self._connection.settimeout(None if deadline is None else max(deadline - time.monotonic(), 0.001))
            if not (received := self._connection.recv(1 << 16)):
                raise ConnectionError("the connection was closed")
            self._buffer += received

    def drain(self) -> None:
        """Closing with data unread resets the connection, and the sender loses the answer."""
        deadline = time.monotonic() + _TIMEOUT_S
        self._connection.settimeout(1)
        while self._connection.recv(1 << 16) and time.monotonic() < deadline:
            pass


class Listener:
    """Acknowledges a message once `accept` has returned, which is called from a thread for each connection.

    Args:
        allowed: Addresses or networks. With none, anyone may connect.
    """

    def __init__(
        self,
        host: str,
        port: int,
        fields: Fields,
        accept: Callable[[Message], None],
        tls: ssl.SSLContext | None = None,
        allowed: Sequence[str] = (),
    ) -> None:
        self._host, self.port, self._fields, self._accept, self._tls = host, port, fields, accept, tls
        try:
            self._allowed = [ipaddress.ip_network(each, strict=False) for each in allowed]
        except ValueError as error:
            raise InvalidInput(f"allowed: {error}. Write it like 192.0.2.7 or 192.0.2.0/24.") from None
        self._stopping = threading.Event()
        self._thread: threading.Thread | None = None
        self._connections: dict[socket.socket, threading.Thread] = {}

    def start(self) -> None:
        family = socket.AF_INET6 if ":" in self._host else socket.AF_INET
        try:
            server = socket.create_server((self._host, self.port), family=family)
        except (OSError, OverflowError) as error:
            where = f"{self._host}:{self.port}"
            raise SetupError(f"Cannot listen for orders on {where}: {error}. Choose another address.") from None
        self.port = server.getsockname()[1]
        self._stopping.clear()
        self._thread = threading.Thread(target=self._listen, args=(server,), name="mllp", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        """Waits for the messages that are being accepted, and their acknowledgements."""
        self._stopping.set()
        if self._thread:
            self._thread.join()
        connections = self._connections.copy()
        for connection in connections:
            with suppress(OSError):
                # SSLSocket's own shutdown would turn encryption off for the answer still to come.
                socket.socket.shutdown(connection, socket.SHUT_RD)
        for thread in connections.values():
            thread.join(_TIMEOUT_S)

    def _listen(self, server: socket.socket) -> None:
        with server:
            server.settimeout(0.1)
            while not self._stopping.is_set():
                try:
                    self._admit(*server.accept())
                except TimeoutError:
                    continue
                except OSError as error:
                    _log.warning("Could not take an HL7 connection: %s", error)
                    self._stopping.wait(0.1)

    def _admit(self, connection: socket.socket, address: tuple[str, int]) -> None:
        is_allowed = not self._allowed or any(ipaddress.ip_address(address[0]) in each for each in self._allowed)
        if not is_allowed or len(self._connections) >= MOST_CONNECTIONS:
            cause = "too many are open" if is_allowed else "it is not an allowed sender"
            _log.warning("Closed the HL7 connection from %s: %s", address[0], cause)
            connection.close()
            return
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        connection.settimeout(_TIMEOUT_S)
        if self._tls:
            connection = self._tls.wrap_socket(connection, server_side=True, do_handshake_on_connect=False)
        thread = self._connections[connection] = threading.Thread(target=self._serve, args=(connection,), daemon=True)
        thread.start()

    def _serve(self, connection: socket.socket) -> None:
        frames = _Frames(connection)
        try:
            if isinstance(connection, ssl.SSLSocket):
                connection.do_handshake()
            while not self._stopping.is_set():
                if reply := self._answer(frames.read(_TIMEOUT_S, may_idle=True)):
                    frames.write(reply)
        except _BadFrame as error:
            _log.warning("Rejected an HL7 message: %s", error)
            with suppress(OSError):
                if reply := acknowledge(error.beginning, error):
                    frames.write(reply)
                frames.drain()
        except OSError as error:
            _log.log(logging.DEBUG if isinstance(error, ConnectionError) else logging.WARNING, "HL7 link: %s", error)
        finally:
            connection.close()
            del self._connections[connection]

    def _answer(self, content: bytes) -> bytes | None:
        try:
            self._accept(message := parse(content, self._fields))
        except Exception as error:
            # Only a rejection's text is known to hold no patient data.
            _log.warning("Rejected an HL7 message: %s", error if isinstance(error, Rejection) else type(error).__name__)
            return acknowledge(content, error)
        return acknowledge(content, unread=message.unread)


def send(host: str, port: int, content: bytes, tls: ssl.SSLContext | None = None, timeout_s: float = 30) -> None:
    control_id = read_header(content).text(10)
    with _connect(host, port, tls, timeout_s) as connection:
        frames = _Frames(connection)
        try:
            frames.write(content)
            reply = frames.read(timeout_s)
        except (OSError, _BadFrame) as error:
            cause = "its answer is not MLLP" if isinstance(error, _BadFrame) else error
            raise Unavailable(f"{host}:{port} did not acknowledge: {cause}. The message may be sent again.") from None
    confirm(reply, control_id, f"{host}:{port}")


def check(host: str, port: int, tls: ssl.SSLContext | None = None) -> None:
    _connect(host, port, tls, 10).close()


def _connect(host: str, port: int, tls: ssl.SSLContext | None, timeout_s: float) -> socket.socket:
    try:
        connection = socket.create_connection((host, port), timeout_s)
        return tls.wrap_socket(connection, server_hostname=host) if tls else connection
    except (OSError, UnicodeError) as error:
        raise Unavailable(f"Cannot connect to {host}:{port}: {error}. Check the address and TLS settings.") from None
