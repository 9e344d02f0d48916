"""Import labels or nuclei from annotations, masks, a table or class folders; or list or undo imports."""

import argparse
from dataclasses import asdict
from pathlib import Path

from histoloop.cli import options


def configure(parser: argparse.ArgumentParser) -> None:
    what = parser.add_mutually_exclusive_group(required=True)
    what.add_argument("path", nargs="?", type=Path, metavar="PATH", help="a file, or a folder of them")
    what.add_argument("--list", action="store_true", help="show the imports so far")
    what.add_argument("--undo", metavar="ID", help="take an import back")
    parser.add_argument("--slide", help="the slide that the file belongs to, if their names do not match")
    parser.add_argument(
        "--map",
        action="append",
        default=[],
        type=options.pair,
        metavar="THEIRS=OURS",
        help="map a class or a mask's value; OURS may be empty to leave it out; THEIRS may be empty or *",
    )
    parser.add_argument("--site-map", action="append", default=[], nargs=2, metavar=("SITE", "THEIRS=OURS"))
    parser.add_argument(
        "--normal-class", metavar="NAME", help="for masks: a patch has it only if the other classes cover under 5%%"
    )
    parser.add_argument(
        "--complete",
        action=argparse.BooleanOptionalAction,
        help="for nuclei: their fields have no others (default: only small images)",
    )
    parser.add_argument("--replace", action="store_true", help="for nuclei: also in fields that people have saved")
    parser.add_argument("--dry-run", action="store_true", help="record nothing, and draw overlays")
    parser.add_argument(
        "--overlays", type=Path, metavar="DIR", help="where to draw them (a dry run's default: overlays)"
    )
    parser.add_argument("--annotator", metavar="NAME", help="who gave them (default: owner, or your token's name)")
    options.add_project(parser)


def run(arguments: argparse.Namespace) -> options.Report:
    from histoloop.cli.opening import open_project, open_workspace

    with open_workspace(arguments) as client:
        project = open_project(client, arguments)
        if arguments.path is None:
            if arguments.undo:
                project.undo_import(arguments.undo)
            found = project.imports()
            lines = [f"{each.id}  {each.labels:>7,} labels  {each.name}{'  (undone)' * each.undone}" for each in found]
            return options.Report("\n".join(lines) or "No imports yet.", [*map(asdict, found)])
        if project.is_about_cells:
            nuclei = project.cells.import_nuclei(
                arguments.path,
                slide=arguments.slide,
                mapping=dict(arguments.map),
                complete=arguments.complete,
                replace=arguments.replace,
                dry_run=arguments.dry_run,
            )
            return options.Report(str(nuclei), asdict(nuclei))
        by_site: dict[str, dict[str, str | None]] = {}
        for site, text in arguments.site_map:
            by_site.setdefault(site, {}).update([options.pair(text)])
        report = project.import_labels(
            arguments.path,
            slide=arguments.slide,
            mapping=dict(arguments.map),
            site_mapping=by_site,
            normal_class=arguments.normal_class,
            dry_run=arguments.dry_run,
        )
        folder = arguments.overlays or (Path("overlays") if arguments.dry_run else None)
        overlays = report.save_overlays(folder) if folder else []
    data = {name: value for name, value in vars(report).items() if not name.startswith("_")}
    return options.Report("\n".join([str(report), *map(str, overlays)]), data | {"overlays": overlays})
