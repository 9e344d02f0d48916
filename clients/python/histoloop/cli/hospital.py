"""Join frozen models to a PACS and a LIS, as a site file describes."""

import argparse
import os

from histoloop.cli import options
from histoloop.cli.upkeep import report_of
from histoloop.errors import InvalidInput

_ACTIONS = "run the service; check its connections; list what is unfinished; retry what is stuck"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", choices=["run", "check", "list", "retry"], help=_ACTIONS)
    parser.add_argument("site", metavar="SITE_FILE")
    parser.add_argument("order", nargs="?", default="", help="for retry: its key, number or slide (default: all)")
    parser.add_argument("--all", action="store_true", help="for list: finished work too")


def run(arguments: argparse.Namespace) -> options.Report:
    from histoloop.transport.embedded import SERVER_COMMAND, check_services

    check_services()
    if arguments.order and arguments.action != "retry":
        raise InvalidInput(f"hospital {arguments.action} takes only the site file.")
    workspace = arguments.workspace or options.DEFAULT_WORKSPACE
    detail = "all" * arguments.all if arguments.action == "list" else arguments.order
    command = [*SERVER_COMMAND[:-1], "histoloop_server.hospital", arguments.action, arguments.site, workspace, detail]
    if arguments.action == "run":
        os.execv(command[0], command)
    return report_of(command)
