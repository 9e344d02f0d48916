"""Slide to stored embeddings, beside LazySlide: patches per second, and the accuracy that the embeddings allow.

Each is timed from the slide's path to embeddings on disk, tissue detection included, with its imports
done and its model loaded. Contestants take turns, and each one's best turn counts.
"""

import argparse
import json
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import histoloop
from benchmarks import kather
from histoloop.exchange.class_folders import read_class_folders


def peer(python: str, *arguments: object) -> dict[str, float]:
    script = Path(__file__).with_name("lazyslide_peer.py")
    output = subprocess.run([python, script, *map(str, arguments)], check=True, stdout=subprocess.PIPE).stdout
    return json.loads(output.splitlines()[-1])


def ours(slide: Path, encoder: str | histoloop.Encoder) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder, histoloop.connect(folder) as hl:
        project = hl.create_project("speed", ["a", "b"], encoder=encoder)
        # Lets the server finish its imports and load the model.
        time.sleep(3)
        start = time.perf_counter()
        patches = project.add(slide).wait(progress=False).patches
        return {"patches": patches, "seconds": time.perf_counter() - start}


def accuracy(classes: Mapping[str, str], embeddings: NDArray[np.float32]) -> float:
    """Of one plain logistic regression, fitted to every label of the pool."""
    split, row = kather.fixed_split(classes, 0), {file: position for position, file in enumerate(classes)}
    model = make_pipeline(StandardScaler(), LogisticRegression(C=0.1, max_iter=2000))
    model.fit(embeddings[[row[file] for file in split.pool]], [classes[file] for file in split.pool])
    predicted = model.predict(embeddings[[row[file] for file in split.test]])
    return balanced_accuracy_score([classes[file] for file in split.test], predicted)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kather", type=Path)
    parser.add_argument("--peer-python", required=True, help="an interpreter that has benchmarks/peers.txt")
    parser.add_argument("--turns", type=int, default=2)
    parser.add_argument("--skip-accuracy", action="store_true")
    arguments = parser.parse_args()
    classes = read_class_folders(arguments.kather)
    with tempfile.TemporaryDirectory() as folder:
        kather.write_slide(classes, 70, slide := Path(folder, "slide.svs"))
        contestants: dict[str, Callable[[], dict[str, float]]] = {
            "LazySlide, ResNet-18 fp32": lambda: peer(arguments.peer_python, "slide", slide, 0),
            "LazySlide, the same, 2 loader workers": lambda: peer(arguments.peer_python, "slide", slide, 2),
            "histoloop, ResNet-18 fp32": lambda: ours(slide, "resnet18"),
            "histoloop, default": lambda: ours(slide, "default"),
        }
        rates: dict[str, float] = {}
        for _ in range(arguments.turns):
            for name, run in contestants.items():
                result = run()
                rates[name] = max(rates.get(name, 0), result["patches"] / result["seconds"])
                print(f"{name}: {result['patches']} patches in {result['seconds']:.1f} s", flush=True)
        best_peer = max(rate for name, rate in rates.items() if name.startswith("LazySlide"))
        for name, rate in rates.items():
            print(f"{name:<40}{rate:>7.1f} patches/s{rate / best_peer:>7.2f}x", flush=True)
        if arguments.skip_accuracy:
            return

        (listing := Path(folder, "files.json")).write_text(json.dumps(list(classes)))
        peer(arguments.peer_python, "tiles", listing, theirs := Path(folder, "theirs.npy"))
        print(f"Balanced accuracy with all labels, LazySlide's ResNet-18: {accuracy(classes, np.load(theirs)):.1%}")
        with histoloop.connect(Path(folder, "workspace")) as hl:
            embeddings = np.stack(hl.embed(list(classes)).wait(progress=False)["embedding"].to_numpy())
        print(f"Balanced accuracy with all labels, histoloop's default: {accuracy(classes, embeddings):.1%}")


if __name__ == "__main__":
    main()
