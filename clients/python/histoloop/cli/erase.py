"""Show all that the workspace holds of a patient, and with --yes erase it for good."""

import argparse
from dataclasses import asdict

from histoloop.cli import options


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "patient", metavar="PATIENT", help="as in the manifest; or the source of an image that has none"
    )
    parser.add_argument("--named-in", default="", metavar="PROJECT", help="whose manifest to look in (default: all)")
    parser.add_argument("--yes", action="store_true", help="erase; without it, this is a dry run")


def run(arguments: argparse.Namespace) -> options.Report:
    from histoloop.cli.opening import open_workspace

    with open_workspace(arguments) as client:
        found = client.erase(arguments.patient, dry_run=not arguments.yes, named_in=arguments.named_in)
    lines = [
        f"{'Erased' if arguments.yes else 'With --yes, this would erase'} {found.images:,} images, {found.labels:,} "
        f"labels, {found.manifest_rows:,} rows of manifests, {found.orders:,} hospital orders and the results of "
        f"{found.jobs:,} jobs, from: {', '.join(found.projects)}.",
        *(f"This model learnt from the patient, and should be replaced: {model}" for model in found.models),
        *(f"Delete the original yourself: {file}" for file in found.files),
    ]
    return options.Report("\n".join(lines), asdict(found))
