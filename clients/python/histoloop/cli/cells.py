"""Train, measure, freeze and run a cell project's detector, or export its nuclei."""

import argparse
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from histoloop.cli import options

if TYPE_CHECKING:
    from histoloop.cells.cells import Cells
    from histoloop.cells.model import CellModel

_FORMATS = {"csv": ".csv", "parquet": ".parquet", "coco": ".json", "geojson": "", "labelme": "", "dicom": ""}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", nargs="?", choices=_ACTIONS, default="effort", help="default: %(default)s")
    parser.add_argument("paths", nargs="*", metavar="PATH", help="for detect (default: the project's own images)")
    parser.add_argument("--name", default="", help="for freeze: the new model's")
    parser.add_argument("--patients", type=Path, metavar="FILE", help="for freeze: `histoloop patients`' model.json")
    parser.add_argument("--description", default="", metavar="TEXT", help="for freeze: what the model is for")
    parser.add_argument("--split", choices=["validation", "test"], default="test", help="for evaluate")
    parser.add_argument("--out", type=Path, default=Path("cells"), metavar="DIR", help="default: %(default)s")
    parser.add_argument("--format", choices=_FORMATS, default="csv", help="of the nuclei (default: %(default)s)")
    options.add_model(parser)
    options.add_project(parser)
    options.add_slide_scale(parser)


def run(arguments: argparse.Namespace) -> options.Report:
    from histoloop.cli.opening import open_project, open_workspace
    from histoloop.errors import InvalidInput

    if arguments.paths and arguments.action != "detect":
        raise InvalidInput(f"{arguments.action} takes no {arguments.paths[0]!r}. Use --name, --model or --out.")
    with open_workspace(arguments) as client:
        cells = open_project(client, arguments).cells
        return _ACTIONS[arguments.action](cells, cells.model(arguments.model) if arguments.model else None, arguments)


def _effort(cells: "Cells", model: "CellModel | None", arguments: argparse.Namespace) -> options.Report:
    from histoloop.reports import cells as reports
    from histoloop.reports.rendering import as_text

    effort = cells.effort()
    return options.Report(as_text(reports.effort(effort)), effort.to_pylist())


def _train(cells: "Cells", model: "CellModel | None", arguments: argparse.Namespace) -> options.Report:
    from histoloop.cli.opening import finish

    return options.Report("The detector knows every complete field.", asdict(finish(cells.train())))


def _evaluate(cells: "Cells", model: "CellModel | None", arguments: argparse.Namespace) -> options.Report:
    from histoloop.reports.cells import figures

    return options.Report(str(found := cells.evaluate(arguments.split, model=model)), figures(found))


def _freeze(cells: "Cells", model: "CellModel | None", arguments: argparse.Namespace) -> options.Report:
    from histoloop.cells.patient_model import PatientModel
    from histoloop.errors import InvalidInput

    if not arguments.name:
        raise InvalidInput("Say what it is to be called: histoloop cells freeze --name NAME")
    patients = arguments.patients and PatientModel.load(arguments.patients)
    frozen = cells.freeze(arguments.name, description=arguments.description, detector=model, patients=patients)
    return options.Report(f"Froze model {frozen.name}, whose id is {frozen.id}.", _facts(frozen))


def _models(cells: "Cells", model: "CellModel | None", arguments: argparse.Namespace) -> options.Report:
    lines = [
        f"{each.name}  {each.id}  frozen on {each.created[:10]}  {each.fields:,} fields"
        + "  screens" * bool(each.patients)
        + "  FLAGGED" * each.is_flagged
        for each in cells.models()
    ]
    return options.Report("\n".join(lines) or "No model has been frozen yet.", [*map(_facts, cells.models())])


def _delete(cells: "Cells", model: "CellModel | None", arguments: argparse.Namespace) -> options.Report:
    (model := model or cells.model("")).delete()
    return options.Report(f"Deleted model {model.name}.", {"deleted": model.name})


def _detect(cells: "Cells", model: "CellModel | None", arguments: argparse.Namespace) -> options.Report:
    from histoloop.cli.opening import finish
    from histoloop.exchange.table_writer import write_table

    arguments.out.mkdir(parents=True, exist_ok=True)
    finish(job := (model or cells).detect(arguments.paths or None, mpp=arguments.slide_mpp))
    job.export(nuclei := _place(arguments), arguments.format)
    summaries = {"slides": job.slides(), "cases": job.cases()}
    files = {name: write_table([own], arguments.out / f"{name}.csv", "csv") for name, own in summaries.items()}
    if "abnormal" in summaries["cases"].column_names:
        files["gallery"] = job.save_gallery(arguments.out / "gallery.html")
    count = sum(
        sum(summaries["slides"][name].to_pylist()) for name in summaries["slides"].column_names if name.startswith("n_")
    )
    text = "\n".join([f"Found {count:,} nuclei: {nuclei}", *map(str, files.values())])
    return options.Report(text, {"nuclei": count, "table": nuclei, **files, "failures": [*map(asdict, job.failures())]})


def _export(cells: "Cells", model: "CellModel | None", arguments: argparse.Namespace) -> options.Report:
    arguments.out.mkdir(parents=True, exist_ok=True)
    files = cells.export(path := _place(arguments), arguments.format)
    return options.Report(f"Wrote {path}" if files else "No field is complete yet.", {"files": files})


def _place(arguments: argparse.Namespace) -> Path:
    return Path(arguments.out, f"nuclei{_FORMATS[arguments.format]}")


def _facts(model: "CellModel") -> dict[str, Any]:
    return {name: value for name, value in vars(model).items() if not name.startswith("_")}


_ACTIONS = {
    "effort": _effort,
    "train": _train,
    "evaluate": _evaluate,
    "freeze": _freeze,
    "models": _models,
    "delete": _delete,
    "detect": _detect,
    "export": _export,
}
