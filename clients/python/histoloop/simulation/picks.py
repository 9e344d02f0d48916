"""What each strategy picked in one run: where in the pool, and the pictures."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from histoloop.layout import laid_out
from histoloop.project import Project
from histoloop.simulation.oracle import Oracle

_BACKGROUND_PATCHES = 1000
_SHOWN = 12


@dataclass(frozen=True)
class Picks:
    """`first` and `last` are PNG files, each with its answer."""

    strategy: str
    places: NDArray[np.float32]
    first: list[tuple[bytes, str]]
    last: list[tuple[bytes, str]]


@dataclass(frozen=True)
class PoolMap:
    """A t-SNE of a sample of the pool, with each patch's answer."""

    places: NDArray[np.float32]
    answers: list[str]
    picks: list[Picks]


def map_picks(by_name: Mapping[str, Project], oracle: Oracle) -> PoolMap:
    """The projects have the same pool."""
    projects = list(by_name.values())
    table = projects[0].embed().wait()
    row_of = {patch: row for row, patch in enumerate(table["id"].to_pylist())}
    labelled = [project.labels().to_pylist() for project in projects]
    sample = np.random.default_rng(0).permutation(len(table))[:_BACKGROUND_PATCHES]
    rows = np.union1d(sample, [row_of[label["id"]] for own in labelled for label in own]).astype(int)
    embeddings = np.stack(table["embedding"].take(rows).to_numpy(zero_copy_only=False))
    embeddings = (embeddings - embeddings.mean(axis=0)) / (embeddings.std(axis=0) + 1e-9)
    places = np.zeros((len(table), 2), np.float32)
    places[rows] = laid_out(embeddings)
    picks = []
    for (name, project), own in zip(by_name.items(), labelled, strict=True):
        first, last = (
            list(
                zip(
                    project.pictures.patches([each["id"] for each in some]),
                    [each["label"] for each in some],
                    strict=True,
                )
            )
            for some in (own[:_SHOWN], own[_SHOWN:][-_SHOWN:])
        )
        picks.append(Picks(name, places[[row_of[label["id"]] for label in own]], first, last))
    return PoolMap(
        places[sample], [oracle.answers[source] for source in table["source"].take(sample).to_pylist()], picks
    )
