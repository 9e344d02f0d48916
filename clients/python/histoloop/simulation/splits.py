"""Divides labelled files into a pool and a test set."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from histoloop.errors import InvalidInput


@dataclass(frozen=True)
class Split:
    pool: list[str]
    test: list[str]


def split(
    classes: Mapping[str, str],
    groups: Mapping[str, str] | None,
    test_size: float,
    pool_size: int | None,
    seed: int,
) -> Split:
    """`test_size` is a share if below 1, and otherwise a number of files.

    Without groups, the test set has each class in its usual share. With them it is whole groups, and
    successive seeds take turns through all the groups.
    """
    share = test_size if test_size < 1 else test_size / len(classes)
    if not 0 < share < 1:
        raise InvalidInput(f"A test size of {test_size:g} leaves no test set or no pool, from {len(classes)} files.")
    rng = np.random.default_rng(seed)
    files = np.array(list(classes), object)[rng.permutation(len(classes))].tolist()
    test = _whole_groups(groups, share, seed) if groups else _stratified(files, classes, share)
    pool = [file for file in files if file not in test]
    if pool_size is not None and not 0 < pool_size <= len(pool):
        raise InvalidInput(f"A pool of {pool_size} was asked for, and {len(pool)} files are left after the test set.")
    return Split(sorted(pool[:pool_size]), sorted(test))


def groups_of(files: Sequence[str], folder: Path, pattern: str) -> dict[str, str]:
    """What the pattern, or its first group, matches in each file's path below the folder."""
    try:
        expression = re.compile(pattern)
    except re.error as error:
        raise InvalidInput(f"--group-by {pattern!r} is not a regular expression: {error}.") from error
    groups = {}
    for file in files:
        match = expression.search(Path(file).relative_to(folder).as_posix())
        if match is None:
            raise InvalidInput(
                f"--group-by {pattern!r} matches nothing in {file}. It must find the slide in every path."
            )
        groups[file] = match[1 if expression.groups else 0] or ""
    if len(set(groups.values())) < 2:
        raise InvalidInput(
            f"--group-by {pattern!r} finds only one group, so none can be held out. Make it match the slide."
        )
    return groups


def _stratified(shuffled: Sequence[str], classes: Mapping[str, str], share: float) -> set[str]:
    by_class = sorted(shuffled, key=classes.__getitem__)
    count = min(len(by_class) - 1, max(1, round(share * len(by_class))))
    return {by_class[int((step + 0.5) * len(by_class) / count)] for step in range(count)}


def _whole_groups(groups: Mapping[str, str], share: float, seed: int) -> set[str]:
    names = np.random.default_rng(0).permutation(sorted(set(groups.values()))).tolist()
    count = min(len(names) - 1, max(1, round(share * len(names))))
    held_out = {names[(seed * count + step) % len(names)] for step in range(count)}
    return {file for file, group in groups.items() if group in held_out}
