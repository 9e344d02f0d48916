"""Metrics and probes over plain HTTP, as Kubernetes cannot probe gRPC behind TLS."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from histoloop.errors import SetupError
from histoloop_server import settings
from histoloop_server.observing import stages


class Monitor:
    """Attributes:
    unready: Why the service must get no calls; empty once it may.
    """

    def __init__(self) -> None:
        self.unready = "It is starting."

    def start(self) -> None:
        if not settings.text("MONITOR_LISTEN"):
            return
        import prometheus_client

        monitor = self

        class Handler(BaseHTTPRequestHandler):
            timeout = 10

            def do_GET(self) -> None:
                status, content = 200, b"ok\n"
                if self.path == "/metrics":
                    content = prometheus_client.generate_latest()
                elif self.path == "/readyz" and monitor.unready:
                    status, content = 503, monitor.unready.encode()
                elif self.path not in ("/readyz", "/livez"):
                    status, content = 404, b"There are /metrics, /livez and /readyz.\n"
                self.send_response(status)
                self.send_header("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
                self.end_headers()
                self.wfile.write(content)

            def log_message(self, format: str, *args: object) -> None:
                """Probes would drown the log."""

        try:
            server = ThreadingHTTPServer(settings.host_and_port("MONITOR_LISTEN", ""), Handler)
        except OSError as error:
            raise SetupError(
                f"HISTOLOOP_MONITOR_LISTEN cannot be listened on ({error.strerror}). Choose another."
            ) from error
        stages.start_metrics()
        threading.Thread(target=server.serve_forever, daemon=True).start()
