"""Copy a workspace, even one that is in use, to a folder. The copy is a workspace too."""

import argparse

from histoloop.cli import options
from histoloop.cli.upkeep import run_upkeep


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="FOLDER", help="a new one, or an earlier backup to bring up to date")
    parser.add_argument(
        "--slides", action="store_true", default=None, help="also copy the files that are read in place"
    )


def run(arguments: argparse.Namespace) -> options.Report:
    return run_upkeep("backup", arguments)
