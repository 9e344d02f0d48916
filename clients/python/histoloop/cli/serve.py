"""Run a workspace's server, one of its workers or its page, on loopback until it is interrupted."""

import argparse
import os
from typing import NoReturn

from histoloop.cli import options
from histoloop.errors import InvalidInput


def configure(parser: argparse.ArgumentParser) -> None:
    services = ["orchestrator", "features", "inference", "outliers", "generative", "gateway"]
    parser.add_argument("service", nargs="?", choices=services, default=services[0], help="default: %(default)s")
    parser.add_argument("--port", type=options.port, default=0, help="default: any free one")


def run(arguments: argparse.Namespace) -> NoReturn:
    from histoloop.transport.embedded import SERVER_COMMAND, prepare_folder

    workspace = arguments.workspace or options.DEFAULT_WORKSPACE
    if "://" in workspace and arguments.service != "gateway":
        raise InvalidInput(f"serve {arguments.service} takes a folder as its --workspace.")
    folder = workspace if "://" in workspace else prepare_folder(workspace)
    os.execv(
        SERVER_COMMAND[0],
        [*SERVER_COMMAND, arguments.service, "--workspace", folder, "--port", str(arguments.port)],
    )
