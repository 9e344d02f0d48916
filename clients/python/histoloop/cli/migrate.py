"""Bring the database to this release's format, and create the bucket if need be."""

import argparse

from histoloop.cli import options
from histoloop.cli.upkeep import run_upkeep


def configure(parser: argparse.ArgumentParser) -> None:
    """It has no options of its own."""


def run(arguments: argparse.Namespace) -> options.Report:
    return run_upkeep("migrate", arguments)
