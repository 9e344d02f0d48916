"""Run a workspace's server, one of its workers or its page, until it is interrupted. The environment sets it up."""

import argparse
import os
from typing import NoReturn

from histoloop.cli import options
from histoloop.errors import InvalidInput
from histoloop.transport.embedded import SERVER_COMMAND, SERVICES, WORKER_MEMORY, prepare_folder


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("service", nargs="?", choices=SERVICES, default=SERVICES[0], help="default: %(default)s")
    parser.add_argument(
        "--port", type=options.port, default=0, help="default: that of $HISTOLOOP_LISTEN, or any free one"
    )


def run(arguments: argparse.Namespace) -> NoReturn:
    workspace = arguments.workspace or options.DEFAULT_WORKSPACE
    if "://" in workspace and arguments.service != "gateway":
        raise InvalidInput(f"serve {arguments.service} takes a folder as its --workspace.")
    folder = workspace if "://" in workspace else prepare_folder(workspace)
    os.execve(
        SERVER_COMMAND[0],
        [*SERVER_COMMAND, arguments.service, "--workspace", folder, "--port", str(arguments.port)],
        os.environ | WORKER_MEMORY,
    )
