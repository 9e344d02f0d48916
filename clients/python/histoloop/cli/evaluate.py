"""Measure the draft on the validation sample, or a frozen model on the test sample."""

import argparse
from dataclasses import asdict

from histoloop.cli import options
from histoloop.errors import InvalidInput


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser)
    parser.add_argument("--split", choices=["validation", "test"], help="default: test with --model")
    parser.add_argument("--by", type=options.names, metavar="A,B", help="manifest columns (default: site,scanner)")
    options.add_project(parser)


def run(arguments: argparse.Namespace) -> options.Report:
    from histoloop.cli.opening import open_project, open_workspace

    if arguments.split == "test" and not arguments.model:
        raise InvalidInput("Only a frozen model may be tested. Run `histoloop model freeze NAME`, then give --model.")
    with open_workspace(arguments) as client:
        project = open_project(client, arguments)
        if arguments.model:
            found = project.model(arguments.model).evaluate(arguments.split or "test", by=arguments.by)
        else:
            found = project.study.evaluate(by=arguments.by)
    return options.Report(str(found), asdict(found))
