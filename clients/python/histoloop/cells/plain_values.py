"""Checks of the numbers and JSON objects that describe a model of patients, which may come from anyone."""

import json
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

from histoloop.errors import InvalidInput

# So far below the range of floats that no sum of products overflows.
_LARGEST = 1e30


def number(name: str, value: Any, least: float = -_LARGEST, most: float = _LARGEST) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not (value >= least and value <= most):  # type: ignore[operator]
        raise InvalidInput(f"{name} is {value!r:.40}. Give a number from {least:g} to {most:g}.")
    return float(value)


def whole(name: str, value: Any, least: int, most: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        raise InvalidInput(f"{name} is {value!r:.40}. Give a whole number from {least:,} to {most:,}.")
    return int(value)


def listed(name: str, value: Any, least: int, most: int) -> tuple[Any, ...]:
    if not isinstance(value, list | tuple) or not least <= len(value) <= most:
        length = f"{least:,}" if least == most else f"{least:,} to {most:,}"
        raise InvalidInput(f"{name} is not a list of the right length. Give {length} values.")
    return tuple(value)


def parsed(name: str, text: str | bytes) -> dict[str, Any]:
    try:
        value = json.loads(text)
    except (ValueError, TypeError, RecursionError) as error:
        raise InvalidInput(f"{name} is not valid JSON ({error}).") from error
    if not isinstance(value, dict):
        raise InvalidInput(f"{name} is not a JSON object.")
    return value


def with_keys(name: str, value: Any, keys: Collection[str]) -> dict[str, Any]:
    if not isinstance(value, dict) or set(value) != set(keys):
        raise InvalidInput(f"{name} must have {', '.join(keys)}, and nothing else.")
    return value
