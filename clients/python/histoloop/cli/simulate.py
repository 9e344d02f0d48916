"""Compare strategies on a folder whose subfolders name the classes, and plot their learning curves."""

import argparse
import contextlib
import itertools
import uuid
from dataclasses import asdict
from pathlib import Path

from histoloop.cli import options
from histoloop.errors import InvalidInput

WORKSPACE = options.SCRATCH_WORKSPACE


def configure(parser: argparse.ArgumentParser) -> None:
    default = "(default: %(default)s)"
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("--strategy", type=options.names, default="focus,random", metavar="A,B", help=default)
    parser.add_argument("--budget", type=options.positive, default=200, help=f"labels in all {default}")
    parser.add_argument("--batch-size", type=options.positive, default=20, help=f"labels per round {default}")
    parser.add_argument("--seeds", type=options.positive, default=5, help=f"runs of each strategy {default}")
    parser.add_argument("--test-size", type=float, default=0.2, help=f"a share of the files, or a number {default}")
    parser.add_argument("--pool-size", type=options.positive, help="(default: all the files that are not tested on)")
    parser.add_argument(
        "--group-by",
        metavar="REGEX",
        help="hold out whole slides: what this, or its first (group), matches in a file's path names its slide",
    )
    parser.add_argument("--out", type=Path, default=Path("simulation"), metavar="DIR", help=default)
    options.add_settings(parser)


def run(arguments: argparse.Namespace) -> options.Report:
    from tqdm import tqdm

    from histoloop.cli.opening import open_scratch
    from histoloop.exchange.class_folders import read_class_folders
    from histoloop.simulation import report
    from histoloop.simulation.curve import Point, learning_curve
    from histoloop.simulation.splits import groups_of, split

    if not arguments.strategy:
        raise InvalidInput("--strategy is empty. Name one or more, such as focus,random.")
    classes = read_class_folders(arguments.folder)
    names = sorted(set(classes.values()))
    groups = groups_of(list(classes), arguments.folder, arguments.group_by) if arguments.group_by else None
    splits = [split(classes, groups, arguments.test_size, arguments.pool_size, seed) for seed in range(arguments.seeds)]
    arguments.out.mkdir(parents=True, exist_ok=True)
    points: list[Point] = []
    run_id = uuid.uuid4().hex[:6]
    with open_scratch(arguments) as client, contextlib.ExitStack() as made:
        projects = []
        # All at once, so that a misspelt strategy is refused before any work.
        for seed, strategy in itertools.product(range(arguments.seeds), dict.fromkeys(arguments.strategy)):
            name = f"{strategy}-{seed}-{run_id}"
            projects.append(
                client.create_project(name, names, strategy=strategy, seed=seed, **options.settings(arguments))
            )
            made.callback(client.delete_project, name)
        for project in tqdm(projects, "simulate", unit="run", disable=None):
            points += learning_curve(project, splits[project.seed], classes, arguments.budget, arguments.batch_size)
    title = f"{arguments.folder.resolve().name}: {'whole slides held out' if groups else 'random split'}"
    files = report.save(points, title, arguments.out)
    data = {
        "curves": [*map(asdict, report.averages(points))],
        "points": [*map(asdict, points)],
        "files": files,
    }
    return options.Report("\n".join([title, report.as_text(points), *(f"Wrote {file}" for file in files)]), data)
