"""Export a project's labels, its cases or samples, or its pool's predictions or embeddings."""

import argparse
from pathlib import Path

from histoloop.cli import options
from histoloop.errors import InvalidInput


def configure(parser: argparse.ArgumentParser) -> None:
    kinds = ["labels", "consensus", "predictions", "embeddings", "cases", "validation-sample", "test-sample"]
    parser.add_argument("what", nargs="?", choices=kinds, default=kinds[0], help="default: each annotator's labels")
    parser.add_argument("--out", type=Path, metavar="PATH", help="a .csv or .parquet file, or with --format a folder")
    parser.add_argument(
        "--format", choices=[*options.LABEL_FORMATS, "hdf5"], help="default: csv, or hdf5 for embeddings"
    )
    options.add_project(parser)


def run(arguments: argparse.Namespace) -> options.Report:
    from histoloop.cli.opening import finish, open_project, open_workspace
    from histoloop.exchange.table_writer import write_table

    named = arguments.out and arguments.out.suffix
    kind = arguments.format or (None if named else "hdf5" if arguments.what == "embeddings" else "csv")
    path = arguments.out or options.place_for(Path(arguments.what), str(kind))
    with open_workspace(arguments) as client:
        project = open_project(client, arguments)
        if arguments.what in ("labels", "consensus"):
            files = project.export_labels(path, kind, consensus=arguments.what == "consensus")
        elif arguments.what.endswith(("cases", "-sample")):
            if (kind := kind or path.suffix.lower()[1:]) not in ("csv", "parquet"):
                raise InvalidInput(f"{path} cannot be written as {kind}. Give csv or parquet.")
            split = arguments.what.removesuffix("-sample")
            files = [
                write_table([project.study.cases() if split == "cases" else project.study.sample(split)], path, kind)
            ]
        else:
            finish(job := project.predict() if arguments.what == "predictions" else project.embed())
            files = job.export(path, kind)
    return options.Report(f"Wrote {path}" if files else f"There are no {arguments.what} to write.", {"files": files})
