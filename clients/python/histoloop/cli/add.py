"""Add slides, images or folders to a project, and create it if need be."""

import argparse
from dataclasses import asdict

from histoloop.cli import options
from histoloop.errors import InvalidInput

_FIRST_NAME = "main"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", metavar="PATH")
    parser.add_argument("--classes", type=options.names, metavar="A,B,C", help="needed for a new project")
    parser.add_argument("--strategy", help="of a new project (default: focus)")
    options.add_project(parser)
    options.add_slide_scale(parser)
    options.add_cut(parser)


def run(arguments: argparse.Namespace) -> options.Report:
    from histoloop.cli.opening import finish, open_project, open_workspace

    with open_workspace(arguments, create=bool(arguments.classes)) as client:
        existing = [project.name for project in client.projects()]
        if arguments.classes and (arguments.project not in existing if arguments.project else not existing):
            name, strategy = arguments.project or _FIRST_NAME, arguments.strategy or "focus"
            project = client.create_project(name, arguments.classes, strategy=strategy, **options.cut(arguments))
        else:
            project = open_project(client, arguments)
            fixed = {name: getattr(project, name) for name in ("strategy", "patch_size", "mpp")}
            for setting, value in (fixed | {"precision": project.encoder.precision}).items():
                if getattr(arguments, setting) not in (None, value):
                    raise InvalidInput(
                        f"Project {project.name!r} has {setting} {value}. For another, name a new --project."
                    )
            if arguments.encoder and not arguments.encoder.rstrip("/").endswith(project.encoder.name):
                raise InvalidInput(
                    f"Project {project.name!r} has the encoder {project.encoder.name}. Leave --encoder out."
                )
            for name in arguments.classes or []:
                if name not in project.classes:
                    project.add_class(name)
        finish(job := project.add(arguments.paths, mpp=arguments.slide_mpp))
        result = job.result()
    text = f"Added {result.images:,} images with {result.patches:,} patches to project {project.name!r}."
    if result.duplicates:
        text += f" {len(result.duplicates):,} were there already."
    return options.Report(text, {"project": project.name, **asdict(result)})
