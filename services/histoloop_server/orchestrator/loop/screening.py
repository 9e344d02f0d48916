"""Which flagged patches are held back, and how an annotator's answers can overrule a flag.

Flags are (patches, 4): pen, blur, fold and glass.
"""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from histoloop_server.arrays import Mask

# A project that has a class for a kind wants to see it.
_CLASS_WORDS = ("pen|ink|marker", "blur|blurred|blurry", "folds?", "glass|empty|background|back|blank")
_LEAST_TO_TRUST = 2
_FIRST_ANSWERS = 60


def distrusted(class_names: Sequence[str], classified: Mask, artifacts: Mask) -> Mask:
    """For each kind, whether it is held back. It is not once its patches have mostly been given classes."""
    words = " ".join(re.findall("[a-z]+", " ".join(class_names).lower()))
    named = [bool(re.search(rf"\b({kind}|art[ie]facts?)\b", words)) for kind in _CLASS_WORDS]
    given_class = classified.sum(axis=0)
    return np.asarray(~(named | (given_class >= _LEAST_TO_TRUST) & (given_class > artifacts.sum(axis=0))))


def examples_wanted(
    answers: int, batch_size: int, shown: Mask, classified: Mask, held: Mask
) -> Iterator[tuple[int, int]]:
    """Kinds and counts to offer although they are held: none in the first batches, then up to a tenth of each.

    One of a kind is offered. If it is given a class, up to two more follow.
    """
    room = max(1, batch_size // 10) if answers >= _FIRST_ANSWERS else 0
    for kind in np.argsort(-held.sum(axis=0), kind="stable").tolist():
        wanted = _LEAST_TO_TRUST + 1 if classified[:, kind].any() else 1
        count = min(room, wanted - int(shown[:, kind].sum()), int(held[:, kind].sum()))
        if count > 0:
            room -= count
            yield kind, count
