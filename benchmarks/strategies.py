"""Every strategy, and scikit-activeml's, on the same splits of Kather 2016: balanced accuracy at 60 and 200 labels.

A peer picks from the default encoder's embeddings, standardised, reduced to 128 components and of length 1.
Its picks are then scored with a plain logistic regression on those, and with our head.
"""

import argparse
import json
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import numpy as np
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer, StandardScaler

import histoloop
from benchmarks import kather
from histoloop.exchange.class_folders import read_class_folders
from histoloop.simulation.arms import arms_of
from histoloop.simulation.curve import Examiner, Point, learning_curve
from histoloop.simulation.metrics import measure
from histoloop.simulation.oracle import Flaws, Oracle, make_oracle
from histoloop.simulation.splits import groups_of, split

SHOWN_AT = (60, 200)
DIRTY = Flaws(corrupt=0.2, rare={"03_COMPLEX": 0.02, "06_MUCOSA": 0.02})


@dataclass(frozen=True)
class Run:
    oracle: Oracle
    test: Sequence[str]


def show(protocol: str, name: str, points: Sequence[Point]) -> None:
    early, late = ([point for point in points if point.labels == count] for count in SHOWN_AT)
    accuracies = " / ".join(f"{100 * fmean(p.metrics.balanced_accuracy for p in at):.1f}" for at in (early, late))
    calibration, corrupted = (
        fmean(p.metrics.calibration_error for p in late),
        fmean(p.artifacts / p.labels for p in late),
    )
    line = f"{protocol:<9}{name:<24}{accuracies}   calibration error {calibration:.1%}   corrupted {corrupted:.1%}"
    if protocol == "held out":
        line += "   by fold " + " ".join(f"{100 * point.metrics.balanced_accuracy:.1f}" for point in late)
    print(line, flush=True)


def peers(hl: histoloop.Client, python: str, protocol: str, runs: Sequence[Run], classes: Mapping[str, str]) -> None:
    names, arrays, spaces = sorted(set(classes.values())), {}, []
    for seed, run in enumerate(runs):
        pool, test = (hl.embed(list(files)).wait() for files in (run.oracle.answers, run.test))
        space = make_pipeline(StandardScaler(), PCA(128, random_state=0), Normalizer())
        arrays[f"vectors{seed}"] = space.fit_transform(np.stack(pool["embedding"].to_numpy()))
        arrays[f"answers{seed}"] = np.array(
            [names.index(a) if a in names else -1 for a in map(run.oracle.answers.get, pool["source"].to_pylist())]
        )
        spaces.append(
            (
                pool["id"].to_pylist(),
                pool["source"].to_pylist(),
                space.transform(np.stack(test["embedding"].to_numpy())),
            )
        )
    with tempfile.TemporaryDirectory() as folder:
        np.savez(given := Path(folder, "runs.npz"), **arrays)
        subprocess.run(
            [python, Path(__file__).with_name("activeml_peer.py"), given, given.with_suffix(".json")], check=True
        )
        picked = json.loads(given.with_suffix(".json").read_text())
    for name, by_run in picked.items():
        plain, ours = [], []
        for seed, (run, picks, (ids, files, test_vectors)) in enumerate(zip(runs, by_run, spaces, strict=True)):
            answers = arrays[f"answers{seed}"]
            project = hl.create_project(f"{protocol} {name} {seed}", names, seed=seed)
            project.add(files).wait()
            examine, truth = Examiner(project, run.test, classes), np.array([names.index(classes[f]) for f in run.test])
            for count in SHOWN_AT:
                rows = [row for row in picks[:count] if answers[row] >= 0]
                head = LogisticRegression(C=10, max_iter=300, class_weight="balanced")
                head.fit(arrays[f"vectors{seed}"][rows], answers[rows])
                probabilities = np.zeros((len(truth), len(names)), np.float32)
                probabilities[:, head.classes_] = head.predict_proba(test_vectors)
                plain.append(Point(name, seed, count, count - len(rows), measure(truth, probabilities)))
                project.label({ids[row]: run.oracle.answers[files[row]] for row in picks[:count]})
                ours.append(Point(name, seed, count, count - len(rows), examine()))
        show(protocol, f"{name}, plain head", plain)
        show(protocol, f"{name}, our head", ours)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kather", type=Path)
    parser.add_argument("--strategies", nargs="*", default=["all"], help="as for histoloop simulate")
    parser.add_argument("--protocols", nargs="+", default=["clean", "dirty", "held out"])
    parser.add_argument("--peer-python", help="an interpreter that has benchmarks/peers.txt")
    arguments = parser.parse_args()
    classes = read_class_folders(arguments.kather)
    names, slides = sorted(set(classes.values())), groups_of(list(classes), arguments.kather, kather.SLIDE_PATTERN)
    random_splits = [kather.fixed_split(classes, seed) for seed in range(3)]
    protocols = {
        "clean": (random_splits, Flaws()),
        "dirty": (random_splits, DIRTY),
        "held out": ([split(classes, slides, 0.2, None, seed) for seed in range(5)], Flaws()),
    }
    with tempfile.TemporaryDirectory() as folder, histoloop.connect(Path(folder, "workspace")) as hl:
        for protocol in arguments.protocols:
            splits, flaws = protocols[protocol]
            runs = [
                Run(make_oracle(each.pool, classes, flaws, seed, Path(folder, str(seed))), each.test)
                for seed, each in enumerate(splits)
            ]
            for arm in arms_of(arguments.strategies, "frozen", None, hl.strategies()) if arguments.strategies else ():
                points: list[Point] = []
                for seed, run in enumerate(runs):
                    settings = {"strategy": arm.strategy, "learner": arm.learner, "augment": arm.augment}
                    project = hl.create_project(f"{protocol} {arm.name} {seed}", names, seed=seed, **settings)
                    points += learning_curve(project, run.oracle, run.test, classes, 200, 20, only_at=SHOWN_AT)
                show(protocol, arm.name, points)
            if arguments.peer_python:
                peers(hl, arguments.peer_python, protocol, runs, classes)


if __name__ == "__main__":
    main()
