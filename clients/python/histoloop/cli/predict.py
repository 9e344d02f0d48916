"""Predict every patch of some images, or of the pool, and write a table and each slide's maps."""

import argparse
from dataclasses import asdict
from pathlib import Path

from histoloop.cli import options


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="*", metavar="PATH", help="default: the project's own images")
    parser.add_argument("--out", type=Path, default=Path("predictions"), metavar="DIR", help="default: %(default)s")
    parser.add_argument("--format", choices=["csv", "parquet"], default="csv", help="default: %(default)s")
    options.add_project(parser)
    options.add_slide_scale(parser)


def run(arguments: argparse.Namespace) -> options.Report:
    from histoloop.cli.opening import finish, open_project, open_workspace
    from histoloop.exchange.table_writer import write_table

    with open_workspace(arguments) as client:
        project = open_project(client, arguments)
        arguments.out.mkdir(parents=True, exist_ok=True)
        finish(job := project.predict(arguments.paths or None, mpp=arguments.slide_mpp))
        table = arguments.out / f"predictions.{arguments.format}"
        rows, maps, failures = write_table(job.pages(), table), job.save_maps(arguments.out), job.failures()
    text = "\n".join([f"Predicted {rows:,} patches: {table}", *map(str, maps)])
    return options.Report(text, {"patches": rows, "table": table, "maps": maps, "failures": [*map(asdict, failures)]})
