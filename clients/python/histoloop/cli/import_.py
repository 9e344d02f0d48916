"""Import labels from a table or from class folders."""

import argparse
from pathlib import Path

from histoloop.cli import options


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", type=Path, metavar="PATH", help="a .csv or .parquet file, or a folder of class folders")
    parser.add_argument("--annotator", default="owner", metavar="NAME", help="who gave them (default: %(default)s)")
    options.add_project(parser)


def run(arguments: argparse.Namespace) -> options.Report:
    from histoloop.cli.opening import open_project, open_workspace
    from histoloop.exchange.label_import import import_labels

    with open_workspace(arguments) as client:
        count = import_labels(open_project(client, arguments), arguments.path)
    return options.Report(f"Imported {count:,} labels.", {"labels": count})
