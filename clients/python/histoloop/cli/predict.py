"""Predict every patch of some images, or of the pool, and write tables of patches, slides and cases, and maps."""

import argparse
from dataclasses import asdict
from pathlib import Path

from histoloop.cli import options


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="*", metavar="PATH", help="default: the project's own images")
    parser.add_argument("--out", type=Path, default=Path("predictions"), metavar="DIR", help="default: %(default)s")
    parser.add_argument("--format", choices=options.LABEL_FORMATS, default="csv", help="default: %(default)s")
    parser.add_argument(
        "--maps",
        type=options.names,
        default="classes,uncertainty",
        metavar="A,B",
        help="also epistemic, aleatoric, outlier, acquisition; or all (default: %(default)s)",
    )
    parser.add_argument("--map-format", choices=["png", "ome.tif"], default="png", help="default: %(default)s")
    options.add_model(parser)
    options.add_project(parser)
    options.add_slide_scale(parser)


def run(arguments: argparse.Namespace) -> options.Report:
    from histoloop.cli.opening import finish, open_project, open_workspace
    from histoloop.exchange.table_writer import write_table
    from histoloop.maps import check_maps
    from histoloop.maps.layer import NAMES

    layers = NAMES if arguments.maps == ["all"] else arguments.maps
    check_maps(layers, arguments.map_format)
    with open_workspace(arguments) as client:
        project = open_project(client, arguments)
        model = project.model(arguments.model) if arguments.model else project
        arguments.out.mkdir(parents=True, exist_ok=True)
        patches = finish(job := model.predict(arguments.paths or None, mpp=arguments.slide_mpp)).patches
        job.export(table := options.place_for(arguments.out / "predictions", arguments.format), arguments.format)
        maps, failures = job.save_maps(arguments.out, layers, arguments.map_format), job.failures()
        summaries = {"slides": job.slides(), "cases": job.cases()}
    files = {name: write_table([own], arguments.out / f"{name}.csv", "csv") for name, own in summaries.items()}
    name = summaries["slides"]["model"][0].as_py()
    text = "\n".join([f"Predicted {patches:,} patches with model {name}: {table}", *map(str, [*files.values(), *maps])])
    return options.Report(
        text,
        {
            "model": name,
            "patches": patches,
            "table": table,
            **files,
            "maps": maps,
            "failures": [*map(asdict, failures)],
        },
    )
