"""scikit-activeml's side of `strategies`. It runs in the peers' environment.

    python activeml_peer.py RUNS.npz PICKS.json

Each run has a pool's embeddings and its answers, −1 being ARTIFACT. The picks are rows of the pool, in order.
"""

import json
import sys
from pathlib import Path

import numpy as np
from skactiveml.classifier import SklearnClassifier
from skactiveml.pool import Badge, DropQuery, MaxHerding, TypiClust
from sklearn.linear_model import LogisticRegression

PEERS = {"MaxHerding": MaxHerding, "TypiClust": TypiClust, "BADGE": Badge, "DropQuery": DropQuery}


def picks(name: str, vectors: np.ndarray, answers: np.ndarray, seed: int) -> list[int]:
    # To a peer, an artifact is one more class, so that it is not offered again and can be learnt.
    answers = answers + 1
    known, chosen = np.full(len(answers), np.nan), []
    strategy = PEERS[name](random_state=seed)
    for _ in range(10):
        head = SklearnClassifier(LogisticRegression(C=10, max_iter=300), classes=np.unique(answers), random_state=seed)
        model = {"clf": head} if name in ("BADGE", "DropQuery") else {}
        batch = strategy.query(X=vectors, y=known, batch_size=20, **model)
        known[batch] = answers[batch]
        chosen += map(int, batch)
    return chosen


if __name__ == "__main__":
    runs = np.load(sys.argv[1])
    count = len(runs.files) // 2
    found = {name: [picks(name, runs[f"vectors{i}"], runs[f"answers{i}"], i) for i in range(count)] for name in PEERS}
    Path(sys.argv[2]).write_text(json.dumps(found))
