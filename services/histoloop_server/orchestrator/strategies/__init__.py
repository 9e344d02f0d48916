"""Ways to choose what to label. A new one is a module here, and a line in `STRATEGIES`."""

import math
from collections.abc import Mapping
from dataclasses import Field, fields
from typing import Any, get_args

from histoloop.errors import InvalidInput
from histoloop_server.orchestrator.strategies import (
    alhs,
    bald,
    committee,
    coreset,
    dal,
    entropy,
    epistemic,
    focal,
    focus,
    least_confidence,
    margin,
    mean_std,
    o_medal,
    random,
)
from histoloop_server.orchestrator.strategies.strategy import Strategy

STRATEGIES: dict[str, type[Strategy]] = {
    "focus": focus.Focus,
    "focal": focal.Focal,
    "alhs": alhs.Alhs,
    "committee": committee.Committee,
    "random": random.Random,
    "least-confidence": least_confidence.LeastConfidence,
    "margin": margin.Margin,
    "entropy": entropy.Entropy,
    "bald": bald.Bald,
    "mean-std": mean_std.MeanStd,
    "epistemic": epistemic.Epistemic,
    "coreset": coreset.Coreset,
    "dal": dal.Dal,
    "o-medal": o_medal.OMedal,
}


def make_strategy(name: str, options: Mapping[str, Any]) -> Strategy:
    if name not in STRATEGIES:
        raise InvalidInput(f"There is no strategy {name!r}. Choose from: {', '.join(STRATEGIES)}.")
    known = {option.name: option for option in fields(STRATEGIES[name])}
    for option, value in options.items():
        if option not in known:
            raise InvalidInput(f"The strategy {name} has no option {option!r}. It has: {', '.join(known) or 'none'}.")
        if wanted := _unless_fitting(value, known[option]):
            raise InvalidInput(f"The option {option} is {value!r}. Give {wanted}.")
    return STRATEGIES[name](**options)


def _unless_fitting(value: object, option: Field[Any]) -> str:
    """What the option takes, or nothing if the value is that."""
    if choices := get_args(option.type):
        return "" if value in choices else f"one of {', '.join(choices)}"
    if option.type is float:
        is_number = isinstance(value, int | float) and math.isfinite(value) and value >= 0
        return "" if is_number else "a number that is zero or more"
    kinds: dict[object, str] = {int: "a whole number", bool: "True or False", str: "a name"}
    return "" if type(value) is option.type else kinds[option.type]
