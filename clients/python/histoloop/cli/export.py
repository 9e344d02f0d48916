"""Export a project's labels as a table."""

import argparse
from pathlib import Path

from histoloop.cli import options


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, default=Path("labels.csv"), metavar="FILE", help=".csv or .parquet")
    options.add_project(parser)


def run(arguments: argparse.Namespace) -> options.Report:
    from histoloop.cli.opening import open_project, open_workspace
    from histoloop.exchange.table_writer import write_table

    with open_workspace(arguments) as client:
        rows = write_table([open_project(client, arguments).labels()], arguments.out)
    return options.Report(f"Exported {rows:,} labels: {arguments.out}", {"labels": rows, "table": arguments.out})
