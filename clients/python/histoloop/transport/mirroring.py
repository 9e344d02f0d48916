"""Dataclasses from the messages whose fields they mirror. The other way is `Message(**asdict(value))`."""

from dataclasses import is_dataclass
from types import NoneType
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

from google.protobuf.message import Message

Value = TypeVar("Value")


def mirrored(kind: type[Value], message: Message) -> Value:
    values: dict[str, Any] = {}
    for name, hint in get_type_hints(kind).items():
        if NoneType in get_args(hint):
            values[name] = _value(get_args(hint)[0], getattr(message, name)) if message.HasField(name) else None
        else:
            values[name] = _value(hint, getattr(message, name))
    return kind(**values)


def _value(hint: Any, given: Any) -> Any:
    if get_origin(hint) is list:
        return [_value(get_args(hint)[0], each) for each in given]
    if get_origin(hint) is dict:
        return dict(sorted(given.items()))
    return mirrored(hint, given) if isinstance(hint, type) and is_dataclass(hint) else given
