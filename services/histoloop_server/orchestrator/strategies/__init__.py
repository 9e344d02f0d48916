"""Ways to choose what to label. A new one is a module here, and a line in `STRATEGIES`."""

from collections.abc import Mapping
from typing import Any

from histoloop.errors import InvalidInput
from histoloop_server.options import checked
from histoloop_server.orchestrator.strategies import (
    aift,
    alhs,
    bald,
    committee,
    coreset,
    dal,
    entropy,
    epistemic,
    focal,
    focus,
    gan_bald,
    least_confidence,
    margin,
    mean_std,
    o_medal,
    ohicsa,
    random,
)
from histoloop_server.orchestrator.strategies.strategy import Strategy

STRATEGIES: dict[str, type[Strategy]] = {
    "focus": focus.Focus,
    "focal": focal.Focal,
    "alhs": alhs.Alhs,
    "committee": committee.Committee,
    "ohicsa": ohicsa.Ohicsa,
    "random": random.Random,
    "least-confidence": least_confidence.LeastConfidence,
    "margin": margin.Margin,
    "entropy": entropy.Entropy,
    "bald": bald.Bald,
    "mean-std": mean_std.MeanStd,
    "epistemic": epistemic.Epistemic,
    "coreset": coreset.Coreset,
    "dal": dal.Dal,
    "gan-bald": gan_bald.GanBald,
    "aift": aift.Aift,
    "o-medal": o_medal.OMedal,
}


def make_strategy(name: str, options: Mapping[str, Any]) -> Strategy:
    if name not in STRATEGIES:
        raise InvalidInput(f"There is no strategy {name!r}. Choose from: {', '.join(STRATEGIES)}.")
    return checked(STRATEGIES[name], f"The strategy {name}", options)
