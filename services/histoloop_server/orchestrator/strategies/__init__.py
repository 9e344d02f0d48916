"""Ways to choose what to label. A new one is a module here, and a line in `STRATEGIES`."""

import math
from collections.abc import Mapping
from dataclasses import fields

from histoloop.errors import InvalidInput
from histoloop_server.orchestrator.strategies.focal import Focal
from histoloop_server.orchestrator.strategies.focus import Focus
from histoloop_server.orchestrator.strategies.random import Random
from histoloop_server.orchestrator.strategies.strategy import Strategy

STRATEGIES: dict[str, type[Strategy]] = {
    "focus": Focus,
    "focal": Focal,
    "random": Random,
}


def make_strategy(name: str, options: Mapping[str, float]) -> Strategy:
    if name not in STRATEGIES:
        raise InvalidInput(f"There is no strategy {name!r}. Choose from: {', '.join(STRATEGIES)}.")
    known = [option.name for option in fields(STRATEGIES[name])]
    for option, value in options.items():
        if option not in known:
            raise InvalidInput(f"The strategy {name} has no option {option!r}. It has: {', '.join(known) or 'none'}.")
        if not (math.isfinite(value) and value >= 0):
            raise InvalidInput(f"The option {option} is {value}. Give a number that is zero or more.")
    return STRATEGIES[name](**options)
