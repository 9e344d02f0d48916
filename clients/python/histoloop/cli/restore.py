"""Fill an empty workspace or cluster from a backup, or from another workspace."""

import argparse

from histoloop.cli import options
from histoloop.cli.upkeep import run_upkeep


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="FOLDER")
    parser.add_argument(
        "--slides",
        action=argparse.BooleanOptionalAction,
        help="also copy the files that are read in place (default: only into a bucket)",
    )


def run(arguments: argparse.Namespace) -> options.Report:
    return run_upkeep("restore", arguments)
