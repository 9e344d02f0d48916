"""FocAL's score for a million patches, beside a torch loop with scikit-learn's local outlier factor.

Both sides have the same 20 draws of one head, 4,400 labels and k = 50, and all cores. The vectors are generated: eight
classes in 128 dimensions. Ours runs the workers' own functions on pages, as a prediction does, without gRPC.
"""

import argparse
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from sklearn.neighbors import LocalOutlierFactor as PeerFactor
from threadpoolctl import threadpool_limits

from histoloop_server.arrays import Floats, Integers
from histoloop_server.class_weights import class_weights
from histoloop_server.cores import usable_cores
from histoloop_server.inference.heads import fit_head
from histoloop_server.inference.heads.posterior import Posterior, TrainingSet
from histoloop_server.orchestrator.strategies.focal import Focal
from histoloop_server.outliers.lof import LocalOutlierFactor
from histoloop_server.outliers.space import SMOOTH_LENGTH
from histoloop_server.points import Points, normalised

CLASSES, LABELS, NEIGHBOURS, PAGE, TOP = 8, 4400, 50, 4096, 400


class Evidence:
    def __init__(self, head: Posterior, labelled: Floats, targets: Integers, pool: Floats) -> None:
        self._head, self._factor, self._pool = head, LocalOutlierFactor(labelled, NEIGHBOURS), pool
        self.class_counts = np.bincount(targets)

    def scores(self, rows: Integers, names: Sequence[str]) -> Mapping[str, Floats]:
        return self._head.score(Points.plain(self._pool[rows]), CLASSES, names)

    def lof(self, rows: Integers, space: str, k: int) -> Floats:
        return self._factor(self._pool[rows])


def ours(head: Posterior, labelled: Floats, targets: Integers, pool: Floats) -> Floats:
    evidence, pages = Evidence(head, labelled, targets, pool), np.array_split(np.arange(len(pool)), len(pool) // PAGE)
    with (
        threadpool_limits(1),
        ThreadPoolExecutor(usable_cores(), initializer=threadpool_limits, initargs=[1]) as threads,
    ):
        return np.concatenate([*threads.map(lambda rows: Focal(neighbours=NEIGHBOURS).score(evidence, rows), pages)])


@torch.inference_mode()
def peer(head: Posterior, labelled: Floats, targets: Integers, pool: Floats) -> Floats:
    torch.set_num_threads(usable_cores())
    layers = [(torch.tensor(each[..., :-1]), torch.tensor(each[..., -1])) for each in head.model.layers]
    weights, parts = torch.tensor(class_weights(np.bincount(targets)), dtype=torch.float32), []
    for batch in torch.from_numpy(pool).split(PAGE):
        draws = []
        for draw in range(len(layers[0][0])):
            values = batch
            for depth, (weight, bias) in enumerate(layers):
                values = torch.nn.functional.linear(values.relu() if depth else values, weight[draw], bias[draw])
            draws.append(values.softmax(1))
        p = torch.stack(draws)
        parts.append(p.var(0, correction=0) @ weights - 0.5 * (p * (1 - p)).mean((0, 2)))
    factor = -PeerFactor(NEIGHBOURS, novelty=True, n_jobs=-1).fit(labelled).score_samples(pool)
    return torch.cat(parts).numpy() - 0.1 * factor


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--patches", type=int, default=1_000_000)
    rng, count = np.random.default_rng(0), parser.parse_args().patches + LABELS
    targets, centres = rng.integers(CLASSES, size=count), rng.standard_normal((CLASSES, 24), np.float32)
    vectors = (centres[targets] + rng.standard_normal((count, 24), np.float32)) @ rng.standard_normal(
        (24, 128), np.float32
    )
    vectors = SMOOTH_LENGTH * normalised(vectors + 2 * rng.standard_normal(vectors.shape, np.float32))
    labelled = Points.plain(vectors[:LABELS])
    head = fit_head("variational", {}, TrainingSet(labelled, targets[:LABELS], labelled[:0], LABELS), 0)
    seconds, best = {}, {}
    for side in (ours, peer):
        start = time.perf_counter()
        scores = side(head, labelled.smooth, targets[:LABELS], vectors[LABELS:])
        seconds[side], best[side] = time.perf_counter() - start, set(np.argsort(-scores)[:TOP])
    print(
        f"histoloop {seconds[ours]:.1f} s, torch and scikit-learn {seconds[peer]:.1f} s: "
        f"{seconds[peer] / seconds[ours]:.2f}x. {len(best[ours] & best[peer]) / TOP:.1%} of the top {TOP} are the same."
    )


if __name__ == "__main__":
    main()
