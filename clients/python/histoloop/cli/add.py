"""Add slides, images or folders to a project, and create it if need be."""

import argparse
from dataclasses import asdict
from typing import TYPE_CHECKING

from histoloop.cli import learning, options
from histoloop.errors import InvalidInput

if TYPE_CHECKING:
    from histoloop.client import Client
    from histoloop.job import AddJob
    from histoloop.project import Project

_FIRST_NAME = "main"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", metavar="PATH")
    add_arguments(parser)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--classes", type=options.names, metavar="A,B,C", help="needed for a new project")
    parser.add_argument("--strategy", help="of a new project (default: focus)")
    parser.add_argument("--new-classes", type=options.names, default=[], metavar="D,E", help="to add to a project")
    parser.add_argument(
        "--order", type=options.names, metavar="A,B", help="classes that are steps of a scale, lowest first"
    )
    parser.add_argument("--manifest", metavar="FILE", help="a CSV or Excel table with a row per slide")
    parser.add_argument("--region", metavar="FILE", help="for one slide: a mask or outlines of the part to use")
    options.add_project(parser)
    options.add_slide_scale(parser)
    learning.add_arguments(parser)
    options.add_settings(parser)


def run(arguments: argparse.Namespace) -> options.Report:
    from histoloop.cli.opening import finish, open_workspace

    with open_workspace(arguments, create=bool(arguments.classes)) as client:
        project = open_or_create(client, arguments)
        finish(job := start(project, arguments))
        result = job.result()
    text = f"Added {result.images:,} images with {result.patches:,} patches to project {project.name!r}."
    if result.duplicates:
        text += f" {len(result.duplicates):,} were there already, or belong to another file."
    return options.Report(text, {"project": project.name, **asdict(result)})


def open_or_create(client: "Client", arguments: argparse.Namespace) -> "Project":
    from histoloop.cli.opening import open_project

    existing = [project.name for project in client.projects()]
    if arguments.classes and (arguments.project not in existing if arguments.project else not existing):
        name, strategy = arguments.project or _FIRST_NAME, arguments.strategy or "focus"
        learning.check_owners(arguments.option, [strategy])
        settings = options.settings(arguments) | learning.settings(arguments.option, strategy)
        settings |= {"strategy": strategy, "learner": arguments.learner or "frozen", "augment": arguments.augment}
        project = client.create_project(name, arguments.classes, **settings)
    else:
        project = open_project(client, arguments)
        _check_same(client, project, arguments)
    for name in arguments.new_classes:
        if name not in project.classes:
            project.add_class(name)
    if arguments.order is not None:
        project.order_classes(arguments.order)
    return project


def start(project: "Project", arguments: argparse.Namespace) -> "AddJob":
    return project.add(arguments.paths, mpp=arguments.slide_mpp, manifest=arguments.manifest, region=arguments.region)


def _check_same(client: "Client", project: "Project", arguments: argparse.Namespace) -> None:
    """The command that created a project may be run again, but cannot change it."""
    differs = {
        name: getattr(arguments, name) not in (None, getattr(project, name))
        for name in ("strategy", "learner", "patch_size", "mpp")
    }
    differs["augment"] = arguments.augment is not None and set(arguments.augment) != set(project.augment)
    learning.check_owners(arguments.option, [project.strategy])
    for name, given in learning.settings(arguments.option, project.strategy).items():
        differs[name] = getattr(project, name) | given != getattr(project, name)
    differs["quality_control"] = arguments.no_quality_control and project.quality_control
    if arguments.encoder or arguments.precision:
        differs["encoder"] = client.encoder(options.cut(arguments)["encoder"]).id != project.encoder.id
    if setting := next((name for name in differs if differs[name]), None):
        raise InvalidInput(
            f"Project {project.name!r} has {setting} {getattr(project, setting)}. For another, name a new --project."
        )
    if unknown := [name for name in arguments.classes or [] if name not in project.classes]:
        raise InvalidInput(
            f"Project {project.name!r} has no class {unknown[0]!r}, only {', '.join(project.classes)}. If it is not a "
            "misspelling, add it with --new-classes."
        )
