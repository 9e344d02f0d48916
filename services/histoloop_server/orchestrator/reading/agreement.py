"""How far readers agree with each other and with themselves."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import combinations

from histoloop.answers import UNSURE
from histoloop.model_card import ReaderAgreement
from histoloop_server.orchestrator.labels import Answer, Labels
from histoloop_server.orchestrator.patch_id import PatchId


def agreements(labels: Labels) -> list[ReaderAgreement]:
    """Of first answers, as a later one may follow a look at the other's. UNSURE is no opinion."""
    first: dict[PatchId, dict[str, Answer]] = defaultdict(dict)
    pairs: dict[tuple[str, str], list[tuple[Answer, Answer]]] = defaultdict(list)
    for event in labels.live:
        if event.purpose not in ("repeat", "adjudication"):
            first[event.patch].setdefault(event.annotator, event.answer)
        elif event.purpose == "repeat" and event.annotator in first[event.patch]:
            pairs[event.annotator, event.annotator].append((first[event.patch][event.annotator], event.answer))
    for answers in first.values():
        for reader, other in combinations(sorted(answers), 2):
            pairs[reader, other].append((answers[reader], answers[other]))
    opinions = {names: [pair for pair in own if UNSURE not in pair] for names, own in sorted(pairs.items())}
    return [
        ReaderAgreement(*names, len(own), sum(a == b for a, b in own) / len(own), kappa(own))
        for names, own in opinions.items()
        if own
    ]


def kappa(pairs: Sequence[tuple[Answer, Answer]]) -> float | None:
    """Cohen's. It has no value while both have only ever given one and the same answer."""
    one, other = Counter(a for a, _ in pairs), Counter(b for _, b in pairs)
    by_chance = sum(one[answer] * other[answer] for answer in one) / len(pairs) ** 2
    observed = sum(a == b for a, b in pairs) / len(pairs)
    return (observed - by_chance) / (1 - by_chance) if by_chance < 1 else None
