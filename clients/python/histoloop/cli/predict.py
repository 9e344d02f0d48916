"""Predict every patch of some images, or of the pool, and write a table and each slide's maps."""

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
    options.add_project(parser)
    options.add_slide_scale(parser)


def run(arguments: argparse.Namespace) -> options.Report:
    from histoloop.cli.opening import finish, open_project, open_workspace
    from histoloop.maps import check_maps
    from histoloop.maps.layer import NAMES

    layers = NAMES if arguments.maps == ["all"] else arguments.maps
    check_maps(layers, arguments.map_format)
    with open_workspace(arguments) as client:
        project = open_project(client, arguments)
        arguments.out.mkdir(parents=True, exist_ok=True)
        patches = finish(job := project.predict(arguments.paths or None, mpp=arguments.slide_mpp)).patches
        job.export(table := options.place_for(arguments.out / "predictions", arguments.format), arguments.format)
        maps, failures = job.save_maps(arguments.out, layers, arguments.map_format), job.failures()
    text = "\n".join([f"Predicted {patches:,} patches: {table}", *map(str, maps)])
    return options.Report(
        text, {"patches": patches, "table": table, "maps": maps, "failures": [*map(asdict, failures)]}
    )
