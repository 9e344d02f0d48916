"""Compare models from cell counts to a diagnosis; or with --model, give each patient of a table a result."""

import argparse
import json
from collections import Counter
from pathlib import Path

from histoloop.cli import options
from histoloop.errors import InvalidInput

WORKSPACE = options.SCRATCH_WORKSPACE
_SETTINGS = {
    "sensitivity": (float, "the share of positive patients to catch (default: 0.95)"),
    "prevalence": (float, "the share who are positive where it will screen (default: 0.05)"),
    "least_cells": (int, "with fewer, a patient is not negative but unsatisfactory (default: 5000)"),
    "seed": (int, "of the folds (default: 0)"),
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "tables", nargs="*", type=Path, metavar="TABLE", help="patient, age, normal, suspect, abnormal, label"
    )
    for kind in ("positive", "negative"):
        parser.add_argument(
            f"--{kind}", action="append", default=[], type=Path, metavar="TABLE", help=f"of {kind} patients only"
        )
    parser.add_argument("--positive-labels", type=options.names, metavar="A,B", help="unless they say so themselves")
    for name, (number, text) in _SETTINGS.items():
        parser.add_argument(f"--{name.replace('_', '-')}", type=number, metavar="N", help=text)
    parser.add_argument("--model", type=Path, metavar="FILE", help="a model.json that this command wrote")
    parser.add_argument("--out", type=Path, default=Path("patients"), metavar="DIR", help="default: %(default)s")
    parser.add_argument("--project", metavar="NAME", help="on a server, one that you are an admin of")


def run(arguments: argparse.Namespace) -> options.Report:
    import pyarrow as pa

    from histoloop.cells.patient_model import PatientModel
    from histoloop.cli.opening import open_scratch
    from histoloop.exchange.counts_table import read_counts
    from histoloop.exchange.table_writer import write_table

    tables = [read_counts(path) for path in arguments.tables]
    tables += [read_counts(path, label=kind) for kind in ("positive", "negative") for path in getattr(arguments, kind)]
    if not tables:
        raise InvalidInput("No table was given. Name one with a row of counts for each patient.")
    counts = pa.concat_tables(tables, promote_options="default")
    settings = {name: value for name in _SETTINGS if (value := getattr(arguments, name)) is not None}
    if arguments.model and settings:
        raise InvalidInput(f"A saved model has its own {next(iter(settings))}. Leave that option out.")
    arguments.out.mkdir(parents=True, exist_ok=True)
    if arguments.model:
        screened = PatientModel.load(arguments.model).screen(counts)
        path, tally = (
            write_table([screened], arguments.out / "results.csv", "csv"),
            Counter(screened["result"].to_pylist()),
        )
        text = ", ".join(f"{count:,} {result}" for result, count in sorted(tally.items()))
        return options.Report(f"{text}: {path}", {**tally, "table": path})
    positive = arguments.positive_labels and [*arguments.positive_labels, *["positive"] * bool(arguments.positive)]
    with open_scratch(arguments) as client:
        screening = (client.project(arguments.project) if arguments.project else client).screening
        compared = screening.compare(counts, positive=positive, **settings)
    files = compared.save(arguments.out)
    figures = json.loads(compared.to_json()) | {"best": compared.best, "files": files}
    return options.Report("\n".join([str(compared), *map(str, files)]), figures)
