"""ALHS's experiment on Kather 2016: accuracy with a quarter and with three fifths of a pool of 3,600 labelled.

The task model is a frozen ResNet-50 with a fitted head.
"""

import argparse
import tempfile
from pathlib import Path
from statistics import fmean, stdev

import histoloop
from benchmarks import kather
from histoloop.exchange.class_folders import read_class_folders
from histoloop.simulation.curve import learning_curve
from histoloop.simulation.oracle import Oracle

POOL = 3600
# A name, a strategy, its options, and the shares of the pool that are labelled at the start and in each round.
ARMS = [
    ("alhs", "alhs", {}, 0.1, 0.05),
    ("random", "random", {}, 0.1, 0.05),
    ("entropy", "entropy", {}, 0.1, 0.05),
    ("all labels", "random", {}, 1, 1),
    ("alhs, half the steps", "alhs", {}, 0.05, 0.025),
    ("dal", "dal", {}, 0.1, 0.05),
    ("alhs, no autoencoder", "alhs", {"autoencoder": False}, 0.1, 0.05),
    ("alhs, not stratified", "alhs", {"stratified": False}, 0.1, 0.05),
]
ENCODER = histoloop.Encoder("resnet50.a1_in1k", input_px=160)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kather", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    classes = read_class_folders(arguments.kather)
    with tempfile.TemporaryDirectory() as folder, histoloop.connect(folder) as hl:
        for name, strategy, options, start, step in ARMS:
            counts, curves = [round(POOL * share) for share in ([1] if start == 1 else [0.25, 0.6])], []
            for seed in range(arguments.seeds):
                split = kather.fixed_split(classes, seed)
                project = hl.create_project(
                    f"{name} {seed}",
                    sorted(set(classes.values())),
                    strategy=strategy,
                    strategy_options=options,
                    seed=seed,
                    quality_control=False,
                    encoder=ENCODER,
                )
                oracle, first = Oracle({file: classes[file] for file in split.pool}), round(POOL * start)
                curve = learning_curve(
                    project, oracle, split.test, classes, counts[-1], round(POOL * step), counts, start=first
                )
                curves.append([100 * point.metrics.accuracy for point in curve])
            cells = [
                f"{count / POOL:.0%}: {fmean(values):.1f}" + (f" ± {stdev(values):.1f}" if len(values) > 1 else "")
                for count, *values in zip(counts, *curves, strict=True)
            ]
            print(f"{name:<24}", *cells, sep="   ", flush=True)


if __name__ == "__main__":
    main()
