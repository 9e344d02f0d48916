"""Set patients aside for validation and for testing, so that no fit sees them."""

import argparse
from typing import TYPE_CHECKING

from histoloop.cli import options

if TYPE_CHECKING:
    from histoloop.study import CaseChoice


def configure(parser: argparse.ArgumentParser) -> None:
    for split, share in (("test", 0.2), ("validation", 0.1)):
        parser.add_argument(
            f"--{split}",
            type=_choice,
            default=share,
            metavar="SHARE|COLUMN=A,B",
            help="a share of the cases, or those with these values in the manifest (default: %(default)s)",
        )
    parser.add_argument("--stratify", type=options.names, metavar="A,B", help="columns (default: label,site)")
    parser.add_argument("--slides-are-cases", action="store_true", help="an image with no patient is a case of its own")
    parser.add_argument("--release", action="store_true", help="give every held-out case back to training")
    options.add_project(parser)


def run(arguments: argparse.Namespace) -> options.Report:
    from histoloop.cli.opening import open_project, open_workspace

    with open_workspace(arguments) as client:
        study = open_project(client, arguments).study
        if arguments.release:
            study.release()
        else:
            shares = arguments.test, arguments.validation
            study.hold_out(*shares, stratify=arguments.stratify, slides_are_cases=arguments.slides_are_cases)
        cases = study.cases().to_pylist()
    lines = [
        f"{split:<10} {len(own):>6,} cases {sum(case['patches'] for case in own):>11,} patches"
        for split in ("training", "validation", "test")
        for own in [[case for case in cases if case["split"] == split]]
    ]
    return options.Report("\n".join(lines), cases)


def _choice(text: str) -> "CaseChoice":
    column, equals, values = text.partition("=")
    try:
        return {column.strip(): options.names(values)} if equals else float(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is neither a share, such as 0.2, nor like site=north") from None
