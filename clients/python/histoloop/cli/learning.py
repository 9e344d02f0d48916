"""The options that say how a project learns."""

import argparse
import json
from collections.abc import Collection, Sequence
from typing import Any

from histoloop.cli import options
from histoloop.errors import InvalidInput

_NETWORKS = ("learner", "gan", "autoencoder")

Option = tuple[str, str, Any]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--learner", choices=["frozen", "end-to-end"], help="(default: frozen)")
    parser.add_argument(
        "--augment",
        type=_augmentation,
        metavar="A,B",
        help="any of rotate, flip, stain, noise, reconstruct and sample; or none (default: the strategy's own)",
    )
    parser.add_argument(
        "--option",
        action="append",
        default=[],
        type=_option,
        metavar="OWNER.NAME=VALUE",
        help="OWNER is a strategy, learner, gan, autoencoder or detector; such as learner.epochs=50",
    )


def check_owners(given: Sequence[Option], strategies: Collection[str]) -> None:
    owners = dict.fromkeys([*strategies, *_NETWORKS])
    for owner, name, _ in given:
        if owner not in owners:
            raise InvalidInput(f"--option {owner}.{name} belongs to nothing here. Begin it with: {', '.join(owners)}.")


def settings(given: Sequence[Option], strategy: str) -> dict[str, Any]:
    """`create_project`'s keyword arguments for what --option parsed."""
    owners = {"strategy": strategy} | {name: name for name in _NETWORKS}
    return {f"{kind}_options": {n: value for own, n, value in given if own == owner} for kind, owner in owners.items()}


def _augmentation(text: str) -> list[str]:
    return [name for name in options.names(text) if name != "none"]


def _option(text: str) -> Option:
    key, equals, value = text.partition("=")
    owner, dot, name = key.strip().partition(".")
    if not (equals and dot):
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form OWNER.NAME=VALUE, such as learner.epochs=50")
    # A class may be called 1.
    if name.endswith("_class"):
        return owner, name, value
    try:
        return owner, name, json.loads(value.lower())
    except ValueError:
        return owner, name, value
