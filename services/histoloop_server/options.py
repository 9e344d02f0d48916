"""Users' options, checked against the dataclass that holds them."""

import math
from collections.abc import Mapping
from dataclasses import Field, field, fields
from typing import TYPE_CHECKING, Any, TypeVar, get_args

from histoloop.errors import InvalidInput

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

Options = TypeVar("Options", bound="DataclassInstance")
Number = TypeVar("Number", int, float)


def ranged(default: Number, least: float, most: float) -> Number:
    return field(default=default, metadata={"range": (least, most)})


def checked(kind: type[Options], owner: str, options: Mapping[str, Any]) -> Options:
    """`owner` begins a sentence, as in "The strategy focal"."""
    known = {option.name: option for option in fields(kind)}
    for name, value in options.items():
        if name not in known:
            raise InvalidInput(f"{owner} has no option {name!r}. It has: {', '.join(known) or 'none'}.")
        if wanted := _unless_fitting(value, known[name]):
            raise InvalidInput(f"The option {name} is {value!r}. Give {wanted}.")
    return kind(**options)


def _unless_fitting(value: Any, option: Field[Any]) -> str:
    """What the option takes, or nothing if the value is that."""
    if choices := get_args(option.type):
        return "" if value in choices else f"one of {', '.join(choices)}"
    if option.type not in (int, float):
        return "" if type(value) is option.type else "True or False" if option.type is bool else "a name"
    least, most = option.metadata.get("range", (0, math.inf))
    if type(value) in (int, option.type) and least <= value <= most and value < math.inf:
        return ""
    kind = "a whole number" if option.type is int else "a number"
    return f"{kind} from {least:,} to {most:,}" if most < math.inf else f"{kind} that is zero or more"
