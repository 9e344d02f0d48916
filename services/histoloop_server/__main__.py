"""Runs one service, or one piece of upkeep. `histoloop.connect` and the command line start this."""

import argparse
import logging
import os
import signal
import sys
from importlib import import_module
from pathlib import Path

from histoloop.errors import Error
from histoloop.transport.embedded import SERVICES, WORKERS
from histoloop_server import settings
from histoloop_server.cores import usable_cores
from histoloop_server.observing import logs, stages
from histoloop_server.observing.monitor import Monitor
from histoloop_server.settings import Listening


def main() -> None:
    parser = argparse.ArgumentParser(prog="histoloop_server")
    parser.add_argument("service", choices=[*SERVICES, "migrate", "backup", "restore"])
    parser.add_argument("--workspace", required=True)
    parser.add_argument("--port", type=int, default=0)
    parser.add_argument("--embedded", action="store_true", help="it ends with its last client and job, or its parent")
    parser.add_argument("--folder", type=Path, help="to back up to, or restore from")
    parser.add_argument("--slides", action=argparse.BooleanOptionalAction)
    arguments = parser.parse_args()
    os.umask(0o077)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    logs.start(arguments.service, logging.WARNING if arguments.embedded else logging.INFO)
    try:
        if arguments.service in SERVICES:
            _serve(arguments.service, arguments.workspace, arguments.port, arguments.embedded)
        else:
            from histoloop_server.orchestrator import upkeep

            print(
                upkeep.run(arguments.service, Path(arguments.workspace), arguments.folder, arguments.slides), flush=True
            )
    except Error as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        pass
    # Everything stored is already on disk. A normal exit would wait for calls that are still computing.
    os._exit(0)


def _serve(service: str, workspace: str, port: int, is_embedded: bool) -> None:
    listening, monitor = Listening(port=port) if is_embedded else Listening.from_environment(port), Monitor()
    if not is_embedded:
        monitor.start()
    stages.start_traces(service)
    if service in WORKERS:
        _prepare_worker(service)
        from histoloop_server.serving.worker import serve_worker

        make = getattr(import_module(f"histoloop_server.{service}.servicer"), f"{service.title()}Servicer")
        serve_worker(make, Path(workspace), listening, monitor, is_embedded)
    elif service == "gateway":
        from histoloop_server.gateway.server import serve

        serve(workspace, listening, monitor, is_embedded)
    else:
        from histoloop_server.orchestrator.election import serve_if_elected

        serve_if_elected(Path(workspace), listening, monitor, is_embedded)


def _prepare_worker(service: str) -> None:
    """Libraries read these as they are imported."""
    # Only the outliers service multiplies matrices large enough to share among cores. Idle threads
    # must sleep and not spin, as the services may take turns on the same cores.
    threads = str(usable_cores() if service == "outliers" else 1)
    os.environ.update(dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), threads))
    os.environ.update({"OMP_WAIT_POLICY": "PASSIVE", "OPENBLAS_THREAD_TIMEOUT": "16"})
    if weights := settings.file("WEIGHTS"):
        os.environ.update({"HF_HUB_CACHE": str(weights / "hub"), "HF_HUB_OFFLINE": "1"})


if __name__ == "__main__":
    main()
