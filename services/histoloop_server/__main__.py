"""Runs one service. `histoloop.connect` and `histoloop serve` start this."""

import argparse
import logging
import os
import signal
import sys
from importlib import import_module
from pathlib import Path

from histoloop.errors import Error


def main() -> None:
    parser = argparse.ArgumentParser(prog="histoloop_server")
    parser.add_argument(
        "service", choices=["orchestrator", "features", "inference", "outliers", "generative", "gateway"]
    )
    parser.add_argument("--workspace", required=True)
    parser.add_argument("--port", type=int, default=0)
    parser.add_argument("--exit-when-idle", action="store_true", help="orchestrator: after its last client and job")
    parser.add_argument("--exit-with-parent", action="store_true", help="others: when standard input closes")
    arguments = parser.parse_args()

    os.umask(0o077)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    logging.basicConfig(level=logging.WARNING, format=f"%(asctime)s {arguments.service} %(levelname)s %(message)s")
    try:
        if arguments.service == "orchestrator":
            from histoloop_server.orchestrator.election import serve_if_elected

            serve_if_elected(Path(arguments.workspace), arguments.port, arguments.exit_when_idle)
        elif arguments.service == "gateway":
            from histoloop_server.gateway.server import serve

            serve(arguments.workspace, arguments.port, arguments.exit_with_parent)
        else:
            from histoloop_server.serving.worker import serve_worker

            register = import_module(f"histoloop_server.{arguments.service}.servicer").register
            serve_worker(register, Path(arguments.workspace), arguments.port, arguments.exit_with_parent)
    except Error as error:
        sys.exit(str(error))
    # Everything stored is already on disk. A normal exit would wait for calls that are still computing.
    os._exit(0)


if __name__ == "__main__":
    main()
