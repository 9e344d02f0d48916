"""`focus` on large pools of real tissue: beside MaxHerding at 20,000 patches, and with its shortlist at 90,000.

Each of Kather's tiles is cut into 25 patches of 30 pixels, which have its class. So little tissue is harder to tell
than a whole tile. The test patches are cut from the test tiles.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.decomposition import PCA
from sklearn.metrics import balanced_accuracy_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer, StandardScaler

import histoloop
from benchmarks import kather
from histoloop.exchange.class_folders import read_class_folders
from tests import made

ACROSS, BATCH, PATCH_PX = 40, 20, 30


class Mosaic:
    """A slide of tiles, and a mask that has every patch of it used."""

    def __init__(self, files: Sequence[str], classes: Mapping[str, str], path: Path) -> None:
        tiles = np.stack([np.asarray(Image.open(file).convert("RGB")) for file in files])
        rows = tiles.reshape(-1, ACROSS, *tiles.shape[1:]).swapaxes(1, 2)
        self.path = made.write_slide(path, rows.reshape(-1, ACROSS * kather.TILE_PX, 3), compression=None)
        self.mask, self._classes = path.with_suffix(".png"), [classes[file] for file in files]
        Image.new("L", (10 * ACROSS, 10 * len(rows)), 255).save(self.mask)

    def class_at(self, x: int, y: int) -> str:
        return self._classes[y // kather.TILE_PX * ACROSS + x // kather.TILE_PX]


def learn(project: histoloop.Project, pool: Mosaic, rounds: int) -> float:
    """Gives the median round's seconds."""
    seconds = []
    for _ in range(rounds):
        start = time.perf_counter()
        project.label({patch: pool.class_at(patch.x, patch.y) for patch in project.next_batch(BATCH)})
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds)


def accuracy(project: histoloop.Project, test: Mosaic) -> float:
    rows = project.predict(test.path).wait(progress=False).select(["x", "y", "label"]).to_pylist()
    return 100 * balanced_accuracy_score([test.class_at(r["x"], r["y"]) for r in rows], [r["label"] for r in rows])


def beside_herding(
    create: Callable[..., histoloop.Project], pool: Mosaic, test: Mosaic, python: str, rounds: int
) -> None:
    ours = [create(pool, seed=seed) for seed in range(3)]
    round_s = statistics.median([learn(project, pool, rounds) for project in ours])
    table = (theirs := create(pool)).embed().wait(progress=False)
    space = make_pipeline(StandardScaler(), PCA(128, random_state=0), Normalizer())
    np.save(given := pool.path.with_suffix(".npy"), space.fit_transform(np.stack(table["embedding"].to_numpy())))
    command = [python, Path(__file__).with_name("herding_peer.py"), given, str(rounds)]
    found = json.loads(subprocess.check_output(command).splitlines()[-1])
    rows = table.select(["id", "x", "y"]).take(found["picks"]).to_pylist()
    theirs.label({row["id"]: pool.class_at(row["x"], row["y"]) for row in rows})
    print(
        f"{len(table):,} patches: a round takes {round_s:.2f} s, MaxHerding's picks alone {found['seconds']:.1f} s: "
        f"{found['seconds'] / round_s:.0f}x. At {BATCH * rounds} labels, with our head: "
        f"{', '.join(f'{accuracy(project, test):.1f}' for project in ours)} against {accuracy(theirs, test):.1f}.",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kather", type=Path)
    parser.add_argument("--peer-python", help="an interpreter that has benchmarks/peers.txt")
    parser.add_argument("--peer-rounds", type=int, default=3)
    parser.add_argument("--seeds", type=int, default=3, help="of the shortlist's comparison; 0 leaves it out")
    arguments = parser.parse_args()
    classes = read_class_folders(arguments.kather)
    split, names = kather.fixed_split(classes, 0), sorted(set(classes.values()))
    with tempfile.TemporaryDirectory() as folder, histoloop.connect(Path(folder, "workspace")) as hl:
        parts = {"small": split.pool[:800], "large": split.pool, "test": split.test[::2][:480]}
        small, large, test = (Mosaic(files, classes, Path(folder, f"{name}.svs")) for name, files in parts.items())
        settings = {"encoder": histoloop.Encoder(input_px=64), "patch_size": PATCH_PX, "quality_control": False}

        def create(pool: Mosaic, **more: object) -> histoloop.Project:
            project = hl.create_project(str(len(hl.projects())), names, **settings, **more)
            project.add(pool.path, region=pool.mask).wait(progress=False)
            return project

        if arguments.peer_python:
            beside_herding(create, small, test, arguments.peer_python, arguments.peer_rounds)
        for seed in range(arguments.seeds):
            for name, options in {"the shortlist": {}, "the whole pool": {"shortlist": 100_000}}.items():
                learn(project := create(large, seed=seed, strategy_options=options), large, 10)
                patches, found = project.status().patches, accuracy(project, test)
                print(f"{patches:,} patches, seed {seed}, from {name}: {found:.1f} at 200 labels", flush=True)


if __name__ == "__main__":
    main()
