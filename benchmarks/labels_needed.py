"""`focus` and `random` on Kather 2016 (pool 3,600, test 1,000, five seeds), through the SDK with default settings."""

import argparse
import tempfile
from pathlib import Path
from statistics import fmean

import histoloop
from benchmarks import kather
from histoloop.exchange.class_folders import read_class_folders
from histoloop.simulation import summary
from histoloop.simulation.curve import Point, learning_curve
from histoloop.simulation.oracle import Flaws, make_oracle

RARE_SHARE = 0.002


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kather", type=Path)
    classes = read_class_folders(parser.parse_args().kather)
    names = sorted(set(classes.values()))
    with tempfile.TemporaryDirectory() as folder, histoloop.connect(folder) as hl:

        def curve(strategy: str, seed: int, known: dict[str, str], flaws: Flaws, *only_at: int) -> list[Point]:
            split = kather.fixed_split(classes, seed)
            project = hl.create_project(
                str(len(hl.projects())), sorted(set(known.values())), strategy=strategy, seed=seed
            )
            oracle = make_oracle(split.pool, known, flaws, seed, Path(folder))
            return list(learning_curve(project, oracle, split.test, known, 200, 20, only_at or None))

        points = [
            p for strategy in ("focus", "random") for seed in range(5) for p in curve(strategy, seed, classes, Flaws())
        ]
        print(summary.as_text(points, summary.default_target(points)), flush=True)

        # A class called "empty" tells quality control that glass is wanted. Without that hint it has to find out.
        numbered = {file: name[:2] for file, name in classes.items()}
        points = [point for seed in range(5) for point in curve("focus", seed, numbered, Flaws(), 60, 100, 200)]
        print(
            "With the classes numbered and not named:",
            *(f"{a.mean:.1%} at {a.labels};" for a in summary.averages(points)),
        )

        recalls = []
        for position, name in enumerate(names):
            (last,) = curve("focus", position, classes, Flaws(rare={name: RARE_SHARE}), 200)
            recalls.append(last.metrics.confusion[position][position] / sum(last.metrics.confusion[position]))
        each = ", ".join(f"{name} {recall:.0%}" for name, recall in zip(names, recalls, strict=True))
        print(f"Recall at 200 labels of a class that is {RARE_SHARE:.1%} of the pool: {fmean(recalls):.1%} ({each})")


if __name__ == "__main__":
    main()
