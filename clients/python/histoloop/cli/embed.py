"""Write the embeddings and coordinates of images' patches, with no project."""

import argparse
from dataclasses import asdict
from pathlib import Path

from histoloop.cli import options

WORKSPACE = options.SCRATCH_WORKSPACE


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", metavar="PATH")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    options.add_slide_scale(parser)
    options.add_cut(parser)


def run(arguments: argparse.Namespace) -> options.Report:
    from histoloop.cli.opening import finish, open_scratch
    from histoloop.exchange.table_writer import write_table

    arguments.out.mkdir(parents=True, exist_ok=True)
    table = arguments.out / "embeddings.parquet"
    with open_scratch(arguments) as client:
        finish(job := client.embed(arguments.paths, slide_mpp=arguments.slide_mpp, **options.cut(arguments)))
        rows, failures = write_table(job.pages(), table), job.failures()
    data = {"patches": rows, "table": table, "failures": [*map(asdict, failures)]}
    return options.Report(f"Embedded {rows:,} patches: {table}", data)
