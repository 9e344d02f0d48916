"""The laboratory's side: order messages, and servers on loopback that take results."""

import json
import socket
import socketserver
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler

from hl7apy.consts import VALIDATION_LEVEL
from hl7apy.parser import parse_message


def line(name, **fields):
    """line("SPM", _2="S1") has S1, as it is, in SPM-2."""
    values = {int(number[1:]): value for number, value in fields.items()}
    return "|".join([name, *(values.get(number, "") for number in range(1 + (name == "MSH"), max(values) + 1))])


def order_message(
    slides,
    patient="P1",
    number="O1",
    accession="A1",
    test="HE",
    control_id="1",
    action="NW",
    kind="OML^O21",
    issuer="LAB",
    patient_issuer="",
    name="TEST^PATIENT",
    birth_date="19700101",
    block="B1",
    stain="",
    sent_at="20240101120000",
    charset="",
    codec="utf-8",
    modes=("", ""),
    extra=(),
):
    """`issuer` is the slides'. The stain is in SPM-6, `modes` are MSH-15 and MSH-16, and `extra` segments come last."""
    header = {"_2": "^~\\&", "_3": "LIS", "_4": "LAB", "_5": "HISTOLOOP", "_7": sent_at, "_9": kind, "_10": control_id}
    start = [
        line("MSH", **header, _11="P", _12="2.5.1", _15=modes[0], _16=modes[1], _18=charset),
        line("PID", _1="1", _3=f"{patient}^^^{patient_issuer}^MR", _5=name, _7=birth_date, _8="U"),
    ]
    order = [line("ORC", _1=action, _2=number), line("OBR", _1="1", _2=number, _4=f"{test}^Test {test}^L")]
    specimens = [
        line("SPM", _1=str(position), _2=f"{slide}&{issuer}", _3=block, _4="TISS", _6=stain, _30=accession)
        for position, slide in enumerate([slides] if isinstance(slides, str) else slides, 1)
    ]
    if kind.startswith("OML^O33") and specimens:
        body = [each for specimen in specimens for each in (specimen, *order)]
    else:
        body = order + specimens
    return "".join(f"{each}\r" for each in [*start, *body, *extra]).encode(codec)


def frame(content):
    return b"\x0b" + content + b"\x1c\r"


def read_frame(connection):
    """Empty if the connection ends first."""
    data = b""
    while not data.endswith(b"\x1c\r"):
        if not (received := connection.recv(1)):
            return ""
        data += received
    return data[1:-2].decode(errors="replace")


def exchange(port, content, tls=None):
    plain = socket.create_connection(("127.0.0.1", port), 60)
    with tls.wrap_socket(plain, server_hostname="localhost") if tls else plain as connection:
        connection.sendall(frame(content))
        return read_frame(connection)


def segments(text, name):
    """The fields of each segment of that name, each at its number."""
    rows = [each.split("|") for each in text.split("\r") if each.startswith(name)]
    return [[name, "|", *row[1:]] for row in rows] if name == "MSH" else rows


def validate_strictly(text):
    text = text.decode() if isinstance(text, bytes) else text
    message = parse_message(text, validation_level=VALIDATION_LEVEL.STRICT, find_groups=True)
    message.validate()
    written, kept = ([each[:3] for each in whole.split("\r") if each] for whole in (text, message.to_er7()))
    assert kept == written, "the validator dropped segments"


class _Server:
    """It can be stopped, and started again on the same port."""

    def __init__(self, tls=None):
        self.port, self.received, self._tls, self._server = 0, [], tls, None

    def start(self):
        class Server(socketserver.ThreadingTCPServer):
            allow_reuse_address = daemon_threads = True

        if self._server is None:
            self._server = server = Server(("127.0.0.1", self.port), self._handler)
            server.owner, self.port = self, server.server_address[1]
            if self._tls:
                server.socket = self._tls.wrap_socket(server.socket, server_side=True)
            threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def stop(self):
        if self._server:
            self._server.shutdown()
            self._server.server_close()
            self._server = None

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()


class Lis(_Server):
    """With `answer` None it hangs up. `error` is ERR-3, and `control_id` replaces MSA-2."""

    answer, error, control_id = "AA", "", None

    class _handler(socketserver.BaseRequestHandler):
        def handle(self):
            lis = self.server.owner
            with suppress(OSError):
                while text := read_frame(self.request):
                    answer = lis.answer
                    lis.received.append(text)
                    if answer is None:
                        return
                    reply = "MSH|^~\\&|LIS||||20240101120000||ACK^R01^ACK|1|P|2.5.1\r"
                    reply += f"MSA|{answer}|{lis.control_id or segments(text, 'MSH')[0][10]}\r"
                    reply += f"ERR|||{lis.error}|E\r" if lis.error else ""
                    self.request.sendall(frame(reply.encode()))


class FhirServer(_Server):
    """`received` has the bundles, parsed. `answer` is the HTTP status, or None to hang up."""

    answer, body, headers = 200, None, None

    @property
    def url(self):
        return f"{'https' if self._tls else 'http'}://127.0.0.1:{self.port}/fhir"

    class _handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self._reply("/fhir/metadata", {"resourceType": "CapabilityStatement"})

        def do_POST(self):
            self.server.owner.received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self._reply("/fhir", {"resourceType": "Bundle", "type": "transaction-response"})

        def _reply(self, path, content):
            owner = self.server.owner
            owner.headers = dict(self.headers)
            if owner.answer is not None:
                self.send_response(owner.answer if self.path == path else 404)
                self.send_header("Location", owner.url)
                self.end_headers()
                self.wfile.write(owner.body or json.dumps(content).encode())

        def log_message(self, *_):
            pass
