"""Gather encoders and networks' weights in a folder, for a site that cannot download them."""

import argparse
import os
import shutil
from pathlib import Path

from histoloop.cli import options

WORKSPACE = options.SCRATCH_WORKSPACE


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="FOLDER", help="at the site, HISTOLOOP_WEIGHTS names it")
    parser.add_argument("--encoders", type=options.names, default=["default"], metavar="A,B", help="default: default")
    parser.add_argument("--precision", choices=["fp32", "int8"], help="of the encoders (default: fp32)")
    parser.add_argument(
        "--networks",
        type=options.names,
        default=[],
        metavar="A,B",
        help="for the end-to-end learner, such as resnet18.tv_in1k",
    )
    parser.add_argument(
        "--backbones",
        type=options.names,
        default=["default"],
        metavar="A,B",
        help="for detectors of nuclei (default: default)",
    )


def run(arguments: argparse.Namespace) -> options.Report:
    from histoloop.cli.opening import open_scratch
    from histoloop.records import Encoder

    # A server of its own fetches them, with that folder for its caches.
    folder, arguments.workspace = arguments.folder.absolute(), None
    os.environ.update({"HISTOLOOP_CACHE": str(folder), "HF_HUB_CACHE": str(folder / "hub")})
    os.environ.pop("HISTOLOOP_WEIGHTS", None)
    with open_scratch(arguments) as client:
        encoders = [client.encoder(Encoder(name, arguments.precision)) for name in arguments.encoders]
        for network in arguments.networks:
            client.create_project(
                network,
                ["a", "b"],
                learner_options={"network": network},
                strategy="bald",
                learner="end-to-end",
                encoder="texture",
            )
        backbones = [
            client.create_cell_project(
                f"cells-{number}", ["a"], detector_options={} if name == "default" else {"backbone": name}
            ).cells.detector_options["backbone"]
            for number, name in enumerate(arguments.backbones)
        ]
    shutil.rmtree(folder / "hub" / ".locks", ignore_errors=True)
    # The services run as another user, and these are no secret.
    for path in (folder, *folder.rglob("*")):
        path.chmod(0o755 if path.is_dir() else 0o644)
    lines = [f"{each.name}: licence {each.licence or 'not stated'}" for each in encoders]
    lines += [*arguments.networks, *(f"{name}: for detectors of nuclei" for name in backbones)]
    return options.Report("\n".join([*lines, f"Wrote {folder}"]), {"folder": folder})
