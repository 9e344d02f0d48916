"""Balanced accuracy against labels on Kather 2016, through the SDK with default settings."""

import argparse
import tempfile
from pathlib import Path

import histoloop
from benchmarks import kather
from histoloop.exchange.class_folders import read_class_folders
from histoloop.simulation import report
from histoloop.simulation.curve import learning_curve
from histoloop.simulation.splits import groups_of, split


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kather", type=Path)
    parser.add_argument("--strategies", nargs="+", default=["focus", "random", "focal"])
    arguments = parser.parse_args()
    classes = read_class_folders(arguments.kather)
    slides = groups_of(list(classes), arguments.kather, kather.SLIDE_PATTERN)
    protocols = {
        "Random split (pool 3,600, test 1,000)": [kather.fixed_split(classes, seed) for seed in range(5)],
        "Two slides held out (five folds)": [split(classes, slides, 0.2, None, seed) for seed in range(5)],
    }
    with tempfile.TemporaryDirectory() as folder, histoloop.connect(folder) as hl:
        for title, splits in protocols.items():
            points = []
            for strategy in arguments.strategies:
                for seed, each in enumerate(splits):
                    name, names = f"{title} {strategy} {seed}", sorted(set(classes.values()))
                    project = hl.create_project(name, names, strategy=strategy, seed=seed)
                    points += learning_curve(project, each, classes, budget=200, batch_size=20)
            print(title, report.as_text(points), sep="\n", end="\n\n", flush=True)


if __name__ == "__main__":
    main()
