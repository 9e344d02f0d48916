"""Run a workspace's server, or one of its workers, on loopback until it is interrupted."""

import argparse
import os
from typing import NoReturn

from histoloop.cli import options
from histoloop.errors import InvalidInput


def configure(parser: argparse.ArgumentParser) -> None:
    services = ["orchestrator", "features", "inference", "outliers", "generative"]
    parser.add_argument("service", nargs="?", choices=services, default=services[0], help="default: %(default)s")
    parser.add_argument("--port", type=options.positive, default=0, help="default: any free one")


def run(arguments: argparse.Namespace) -> NoReturn:
    from histoloop.transport.embedded import SERVER_COMMAND, prepare_folder

    workspace = arguments.workspace or options.DEFAULT_WORKSPACE
    if "://" in workspace or arguments.port > 65535:
        raise InvalidInput("serve takes a folder as its --workspace, and a --port up to 65535.")
    folder = prepare_folder(workspace)
    os.execv(
        SERVER_COMMAND[0],
        [*SERVER_COMMAND, arguments.service, "--workspace", folder, "--port", str(arguments.port)],
    )
