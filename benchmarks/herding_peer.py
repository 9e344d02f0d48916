"""scikit-activeml's side of `large_pool`. It runs in the peers' environment: herding_peer.py VECTORS.npy ROUNDS"""

import json
import sys
import time

import numpy as np
from skactiveml.pool import MaxHerding

if __name__ == "__main__":
    vectors, picks, seconds = np.load(sys.argv[1]), [], []
    # It reads only which rows have an answer.
    known = np.full(len(vectors), np.nan)
    for _ in range(int(sys.argv[2])):
        start = time.perf_counter()
        picks += map(int, MaxHerding(random_state=0).query(X=vectors, y=known, batch_size=20))
        seconds.append(time.perf_counter() - start)
        known[picks] = 0
    print(json.dumps({"picks": picks, "seconds": min(seconds)}))
