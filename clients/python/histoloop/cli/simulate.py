"""Compare strategies on a folder whose subfolders name the classes, and write a report."""

import argparse
import contextlib
import itertools
import tempfile
import uuid
from dataclasses import asdict
from pathlib import Path

from histoloop.cli import learning, options

WORKSPACE = options.SCRATCH_WORKSPACE


def configure(parser: argparse.ArgumentParser) -> None:
    default = "(default: %(default)s)"
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument(
        "--strategy",
        type=options.names,
        default="focus,random",
        metavar="A,B",
        help=f"or all; each may go on with +LEARNER or +AUGMENTATION, as in focus,focus+reconstruct {default}",
    )
    parser.add_argument("--budget", type=options.positive, default=200, help=f"labels in all {default}")
    parser.add_argument("--batch-size", type=options.positive, default=20, help=f"labels per round {default}")
    parser.add_argument("--start", type=options.positive, default=0, metavar="N", help="begin with N random labels")
    parser.add_argument("--seeds", type=options.positive, default=5, help=f"runs of each strategy {default}")
    parser.add_argument("--test-size", type=float, default=0.2, help=f"a share of the files, or a number {default}")
    parser.add_argument("--pool-size", type=options.positive, help="(default: all the files that are not tested on)")
    parser.add_argument(
        "--group-by",
        metavar="REGEX",
        help="hold out whole slides: what this, or its first (group), matches in a file's path names its slide",
    )
    parser.add_argument(
        "--target", type=_share, help="the balanced accuracy to count labels for (default: random's last)"
    )
    parser.add_argument(
        "--corrupt",
        type=_share,
        default=0,
        metavar="SHARE",
        help="of the pool: black out, blur or blend, as FocAL does",
    )
    parser.add_argument(
        "--keep-class", action="store_true", help="answer corrupted tiles with their class, not ARTIFACT"
    )
    parser.add_argument("--rare", action="append", default=[], type=_rare, metavar="CLASS=SHARE", help="thin a class")
    parser.add_argument("--noise", type=_share, default=0, metavar="SHARE", help="of the answers: name another class")
    parser.add_argument("--out", type=Path, default=Path("simulation"), metavar="DIR", help=default)
    learning.add_arguments(parser)
    options.add_settings(parser)


def run(arguments: argparse.Namespace) -> options.Report:
    from tqdm import tqdm

    from histoloop.cli.opening import open_scratch
    from histoloop.exchange.class_folders import read_class_folders
    from histoloop.exchange.extra import needing_files_extra
    from histoloop.simulation import report, summary
    from histoloop.simulation.arms import arms_of
    from histoloop.simulation.curve import Point, learning_curve
    from histoloop.simulation.oracle import Flaws, make_oracle
    from histoloop.simulation.picks import map_picks
    from histoloop.simulation.redrawn import redrawn
    from histoloop.simulation.splits import groups_of, split

    classes = read_class_folders(arguments.folder)
    names = sorted(set(classes.values()))
    groups = groups_of(list(classes), arguments.folder, arguments.group_by) if arguments.group_by else None
    splits = [split(classes, groups, arguments.test_size, arguments.pool_size, seed) for seed in range(arguments.seeds)]
    arguments.out.mkdir(parents=True, exist_ok=True)
    points: list[Point] = []
    run_id = uuid.uuid4().hex[:6]
    with open_scratch(arguments) as client, contextlib.ExitStack() as made:
        scratch, runs = Path(made.enter_context(tempfile.TemporaryDirectory())), []
        arms = arms_of(arguments.strategy, arguments.learner or "frozen", arguments.augment, client.strategies())
        learning.check_owners(arguments.option, [arm.strategy for arm in arms])
        # All at once, so that a misspelt strategy is refused before any work.
        for seed, arm in itertools.product(range(arguments.seeds), arms):
            settings = options.settings(arguments) | learning.settings(arguments.option, arm.strategy)
            if not arm.has_own_network and any(other.has_own_network for other in arms):
                del settings["learner_options"]
            settings |= {"strategy": arm.strategy, "learner": arm.learner, "augment": arm.augment, "seed": seed}
            runs.append((arm.name, project := client.create_project(f"{arm.name}-{seed}-{run_id}", names, **settings)))
            made.callback(client.delete_project, project.name)
        flaws = Flaws(arguments.corrupt, arguments.keep_class, dict(arguments.rare), arguments.noise)
        oracles = [
            make_oracle(each.pool, classes, flaws, seed, scratch / str(seed)) for seed, each in enumerate(splits)
        ]
        budget = min(arguments.budget, *(len(oracle.answers) for oracle in oracles))
        for name, project in tqdm(runs, "simulate", unit="run", disable=None):
            oracle, test = oracles[project.seed], splits[project.seed].test
            points += learning_curve(
                project, oracle, test, classes, budget, arguments.batch_size, name=name, start=arguments.start
            )
        first = dict(runs[: len(arms)])
        title = f"{arguments.folder.resolve().name}: {'whole slides held out' if groups else 'random split'}"
        about = _about(
            arguments,
            runs[0][1].status().patches,
            sum(map(sum, points[0].metrics.confusion)),
            runs[0][1].encoder.name,
        )
        with needing_files_extra():
            target = arguments.target or summary.default_target(points)
            picks = map_picks(first, oracles[0])
            generated = [own for name, project in first.items() if (own := redrawn(name, project))]
            files = report.save(
                points, title, about, target, picks, generated, runs[0][1].pictures.colours(), arguments.out
            )
    data = {
        "curves": [*map(asdict, summary.averages(points))],
        "target": target,
        "needed": [*map(asdict, summary.needs(points, target))],
        "points": summary.as_table(points).to_pylist(),
        "files": files,
    }
    return options.Report(
        "\n".join([title, summary.as_text(points, target), *(f"Wrote {file}" for file in files)]), data
    )


def _about(arguments: argparse.Namespace, pool: int, test: int, encoder: str) -> str:
    facts = [f"A pool of {pool:,} and a test set of {test:,} in the first of {arguments.seeds} seeds"]
    facts += [f"batches of {arguments.batch_size}", f"the encoder {encoder}"]
    facts += [f"the first {arguments.start} labels at random"] * bool(arguments.start)
    facts += ["trained end to end"] * (arguments.learner == "end-to-end")
    facts += [f"augmentation: {', '.join(arguments.augment) or 'none'}"] if arguments.augment is not None else []
    facts += [f"{owner}.{name} = {value}" for owner, name, value in arguments.option]
    facts += [f"{name} thinned to at most {share:.1%}" for name, share in arguments.rare]
    answer = "their class" if arguments.keep_class else "ARTIFACT"
    facts += [f"{arguments.corrupt:.0%} corrupted and answered with {answer}"] * bool(arguments.corrupt)
    facts += [f"{arguments.noise:.0%} of the answers wrong"] * bool(arguments.noise)
    facts += ["no quality control"] * arguments.no_quality_control
    return "; ".join(facts) + "."


def _share(text: str) -> float:
    if not 0 <= (share := float(text)) <= 1:
        raise argparse.ArgumentTypeError(f"{text} is not a share. Give one from 0 to 1, such as 0.2")
    return share


def _rare(text: str) -> tuple[str, float]:
    name, _, share = text.rpartition("=")
    return name, _share(share)
