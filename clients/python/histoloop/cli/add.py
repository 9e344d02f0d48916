"""Add slides, images or folders to a project, and create it if need be."""

import argparse
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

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
    parser.add_argument("--cells", action="store_true", help="the new project's classes are those of nuclei")
    parser.add_argument(
        "--grade",
        action="append",
        default=[],
        type=options.pair,
        metavar="CLASS=GRADE",
        help="of a cell project's class: normal, suspect or abnormal",
    )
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
        project = _create(client, arguments.project or _FIRST_NAME, arguments)
    else:
        project = open_project(client, arguments)
        _check_same(client, project, arguments)
    for name in arguments.new_classes:
        if name not in project.classes:
            project.add_class(name)
    if arguments.grade:
        project.cells.grade(
            {name: grade for name, grade in (project.cells.grades | dict(arguments.grade)).items() if grade}
        )
    if arguments.order is not None:
        project.order_classes(arguments.order)
    return project


def start(project: "Project", arguments: argparse.Namespace) -> "AddJob":
    return project.add(arguments.paths, mpp=arguments.slide_mpp, manifest=arguments.manifest, region=arguments.region)


def _create(client: "Client", name: str, arguments: argparse.Namespace) -> "Project":
    strategy = arguments.strategy or "focus"
    if arguments.cells:
        size = {"field_size": arguments.patch_size} if arguments.patch_size else {}
        return client.create_cell_project(
            name,
            arguments.classes,
            strategy=strategy,
            detector_options=_detector_options(arguments),
            mpp=arguments.mpp,
            **size,
        )
    learning.check_owners(arguments.option, [strategy])
    settings = options.settings(arguments) | learning.settings(arguments.option, strategy)
    settings |= {"strategy": strategy, "learner": arguments.learner or "frozen", "augment": arguments.augment}
    return client.create_project(name, arguments.classes, **settings)


def _detector_options(arguments: argparse.Namespace) -> dict[str, Any]:
    unused = [f"--{name}" for name in ("learner", "augment", "encoder", "precision") if getattr(arguments, name)]
    if unused := unused + [f"--option {owner}" for owner, _, _ in arguments.option if owner != "detector"]:
        raise InvalidInput(f"A cell project has no {unused[0]}. Its options are given as --option detector.NAME=VALUE.")
    return {name: value for _, name, value in arguments.option}


def _check_same(client: "Client", project: "Project", arguments: argparse.Namespace) -> None:
    """The command that created a project may be run again, but cannot change it."""
    has = {name: getattr(project, name) for name in ("strategy", "patch_size", "mpp")}
    if project.is_about_cells:
        has |= {"strategy": project.cells.strategy, "detector_options": project.cells.detector_options}
        given: dict[str, Any] = {"detector_options": project.cells.detector_options | _detector_options(arguments)}
    elif arguments.cells:
        raise InvalidInput(f"Project {project.name!r} classifies patches. For nuclei, name a new --project.")
    else:
        learning.check_owners(arguments.option, [project.strategy])
        asked = learning.settings(arguments.option, project.strategy)
        has |= {name: getattr(project, name) for name in ("learner", "quality_control", "encoder", *asked)}
        has["augment"] = sorted(project.augment)
        given = {name: has[name] | own for name, own in asked.items()}
        given["augment"] = arguments.augment and sorted(set(arguments.augment))
        given["quality_control"] = project.quality_control and not arguments.no_quality_control
        is_named = arguments.encoder or arguments.precision
        is_other = is_named and client.encoder(options.cut(arguments)["encoder"]).id != project.encoder.id
        given["encoder"] = is_other or None
    for name, own in has.items():
        if (vars(arguments) | given)[name] not in (None, own):
            raise InvalidInput(f"Project {project.name!r} has {name} {own}. For another, name a new --project.")
    if unknown := [name for name in arguments.classes or [] if name not in project.classes]:
        raise InvalidInput(
            f"Project {project.name!r} has no class {unknown[0]!r}, only {', '.join(project.classes)}. If it is not a "
            "misspelling, add it with --new-classes."
        )
