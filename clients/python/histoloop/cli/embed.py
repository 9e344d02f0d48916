"""Write the embeddings and coordinates of images' patches, with no project."""

import argparse
from dataclasses import asdict
from pathlib import Path

from histoloop.cli import options

WORKSPACE = options.SCRATCH_WORKSPACE


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", metavar="PATH")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    parser.add_argument(
        "--format", choices=["hdf5", "parquet"], default="hdf5", help="a file for each image (default), or one table"
    )
    options.add_slide_scale(parser)
    options.add_cut(parser)


def run(arguments: argparse.Namespace) -> options.Report:
    from histoloop.cli.opening import finish, open_scratch

    arguments.out.mkdir(parents=True, exist_ok=True)
    path = arguments.out / "embeddings.parquet" if arguments.format == "parquet" else arguments.out
    with open_scratch(arguments) as client:
        status = finish(job := client.embed(arguments.paths, slide_mpp=arguments.slide_mpp, **options.cut(arguments)))
        files, failures = job.export(path, arguments.format), job.failures()
    data = {"patches": status.patches, "files": files, "failures": [*map(asdict, failures)]}
    return options.Report(f"Embedded {status.patches:,} patches: {path}", data)
