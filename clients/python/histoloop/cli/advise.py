"""Say whether more labels are worth their time, from the validation sample."""

import argparse
from dataclasses import asdict

from histoloop.cli import options


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--worth",
        type=float,
        default=0.01,
        metavar="GAIN",
        help="in balanced accuracy, that would be worth 100 labels (default: %(default)s)",
    )
    options.add_project(parser)


def run(arguments: argparse.Namespace) -> options.Report:
    from histoloop.cli.opening import open_project, open_workspace

    with open_workspace(arguments) as client:
        advice = open_project(client, arguments).study.advice(worth=arguments.worth)
    return options.Report(str(advice), asdict(advice))
