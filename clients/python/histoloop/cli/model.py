"""Freeze a model under a name; list, describe, export, move or delete frozen ones."""

import argparse
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from histoloop.cli import options
from histoloop.errors import InvalidInput

if TYPE_CHECKING:
    from histoloop.model import Model

_ACTIONS = ("list", "freeze", "card", "onnx", "save", "import", "delete")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", nargs="?", choices=_ACTIONS, default=_ACTIONS[0], help="default: %(default)s")
    parser.add_argument("name", nargs="?", metavar="NAME", help="the model's; for import, an archive that save wrote")
    parser.add_argument("--out", type=Path, metavar="FILE", help="for onnx and save; for card, a .html, .md or .json")
    parser.add_argument("--description", default="", metavar="TEXT", help="for freeze: what the model is for")
    parser.add_argument(
        "--least-confidence", type=float, metavar="P", help="for freeze: to call a patch (default: 0.6)"
    )
    parser.add_argument("--as", dest="new_name", default="", metavar="NAME", help="for import: another name")
    options.add_project(parser)


def run(arguments: argparse.Namespace) -> options.Report:
    from histoloop.cli.opening import open_project, open_workspace

    action, name = arguments.action, arguments.name
    if action != "list" and not name:
        raise InvalidInput(f"Say which: histoloop model {action} {'FILE' if action == 'import' else 'NAME'}")
    with open_workspace(arguments, create=action == "import") as client:
        if action == "import":
            model = client.import_model(name, project=arguments.project or "", name=arguments.new_name)
            return options.Report(f"Project {model.project!r} has model {model.name}.", asdict(model.card()))
        project = open_project(client, arguments)
        if action == "list":
            cards = [model.card() for model in project.models()]
            lines = [
                f"{card.name}  {card.id}  frozen on {card.frozen_at[:10]}{'  FLAGGED' * card.is_flagged}"
                for card in cards
            ]
            return options.Report("\n".join(lines) or "No model has been frozen yet.", [*map(asdict, cards)])
        if action == "freeze":
            model = project.freeze(name, description=arguments.description, least_confidence=arguments.least_confidence)
            return options.Report(f"Froze model {model.name}, whose id is {model.id}.", asdict(model.card()))
        return _of_one(project.model(name), action, arguments.out)


def _of_one(model: "Model", action: str, out: Path | None) -> options.Report:
    from histoloop.exchange.file_names import unique_names

    if action == "delete":
        model.delete()
        return options.Report(f"Deleted model {model.name}.", {"deleted": model.name})
    if action == "card" and not out:
        return options.Report(str(card := model.card()), asdict(card))
    write = {"card": model.save_card, "onnx": model.export_onnx, "save": model.save}[action]
    path = write(out or f"{unique_names([model.name])[0]}.{'onnx' if action == 'onnx' else 'histoloop'}")
    return options.Report(f"Wrote {path}", {"files": [path]})
