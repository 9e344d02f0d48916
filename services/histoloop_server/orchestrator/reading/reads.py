"""Blind reads: new patches, with a share of second reads and repeats hidden among them."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

import numpy as np

from histoloop.answers import UNSURE
from histoloop_server.orchestrator import leases
from histoloop_server.orchestrator.cases import Split
from histoloop_server.orchestrator.labels import Event, Labels
from histoloop_server.orchestrator.leases import Holder
from histoloop_server.orchestrator.loop import batches
from histoloop_server.orchestrator.loop.state import ProjectState
from histoloop_server.orchestrator.patch_id import PatchId
from histoloop_server.orchestrator.projects import Project
from histoloop_server.orchestrator.study.sample import Sample
from histoloop_server.orchestrator.tickets import Purpose

# A reader would remember a more recent one.
_ANSWERS_BEFORE_REPEAT = 30
_EXAMPLES_PER_CLASS = 3


def next_reads(
    state: ProjectState, size: int, holder: Holder, still_wanted: Callable[[], bool]
) -> list[tuple[PatchId, Purpose]]:
    batches.check_count(size, size)
    rng = np.random.default_rng()
    # Before any lease, as this may raise for want of a model.
    if len((snapshot := state.snapshot()).pool):
        state.model(snapshot, fresh=False)
    with state.locks.offering:
        leased, snapshot = state.leased(), state.snapshot()
        reads = _checks(snapshot.project, snapshot.labels, snapshot.is_used_up, leased, holder.annotator, size, rng)
        _grant(state, holder, reads)
    if len(reads) < size:
        new = batches.next_unscored(state, snapshot, size - len(reads), holder, still_wanted)
        reads += [(patch, "training") for patch in new]
    return [reads[position] for position in rng.permutation(len(reads))]


def next_sampled(state: ProjectState, split: Split, size: int, holder: Holder) -> list[tuple[PatchId, Purpose]]:
    """The next of a held-out set's sample, with its own checks among them."""
    batches.check_count(size, size)
    rng = np.random.default_rng()
    with state.locks.offering:
        leased, snapshot = state.leased(), state.snapshot()
        sample = Sample(state, snapshot, split)
        reads = _checks(snapshot.project, sample.labels, sample.is_used_up, leased, holder.annotator, size, rng)
        checks = len(reads)
        reads += [(patch, split) for patch in sample.next_patches(size - checks, holder, leased)]
        _grant(state, holder, reads)
    batches.keep_pixels(state, snapshot, [patch for patch, _ in reads])
    # The sample's own stay in their order, so that a reader who stops early leaves no gaps in it.
    places = np.concatenate([rng.uniform(0, len(reads), checks), np.arange(len(reads) - checks)])
    return [reads[position] for position in np.argsort(places)]


def _grant(state: ProjectState, holder: Holder, reads: Sequence[tuple[PatchId, Purpose]]) -> None:
    for purpose in {purpose for _, purpose in reads}:
        with state.workspace.database.write() as connection:
            patches = [patch for patch, own in reads if own == purpose]
            leases.grant(connection, state.project_id, patches, replace(holder, batch_id=purpose))


def examples(labels: Labels, excluded: Collection[PatchId] = ()) -> dict[PatchId, int]:
    """The first few of each class. They are on show with their answers, so they cannot be read blind."""
    found: dict[PatchId, int] = {}
    counts: Counter[int] = Counter()
    for patch, answer in labels.agreed.items():
        if isinstance(answer, int) and counts[answer] < _EXAMPLES_PER_CLASS and patch not in excluded:
            found[patch] = answer
            counts[answer] += 1
    return found


def _checks(
    project: Project,
    labels: Labels,
    is_used_up: bool,
    leased: dict[PatchId, Holder],
    reader: str,
    size: int,
    rng: np.random.Generator,
) -> list[tuple[PatchId, Purpose]]:
    """As many as bring the reader up to the project's shares, counting those that are under lease."""
    by_patch: dict[PatchId, list[Event]] = defaultdict(list)
    for event in labels.live:
        by_patch[event.patch].append(event)
    own = [event for event in labels.live if event.annotator == reader]
    waiting = [holder.batch_id for holder in leased.values() if holder.annotator == reader]
    shown, recent = examples(labels, leased), {event.patch for event in own[-_ANSWERS_BEFORE_REPEAT:]}
    single = [
        event
        for event, *others in by_patch.values()
        if not others and event.answer != UNSURE and event.patch not in leased and event.patch not in shown
    ]
    kinds: dict[Purpose, tuple[float, list[PatchId]]] = {
        "second": (project.second_share, [event.patch for event in single if event.annotator != reader]),
        "repeat": (
            project.repeat_share,
            [event.patch for event in single if event.annotator == reader and event.patch not in recent],
        ),
    }
    checks: list[tuple[PatchId, Purpose]] = []
    for purpose, (share, candidates) in kinds.items():
        done = sum(event.purpose == purpose for event in own) + waiting.count(purpose)
        # A backlog is made up gradually, or a share that has just been raised would stop all new labelling.
        base, most = len(own) + len(waiting) + size, math.ceil(2 * share * size)
        if is_used_up:
            # With nothing new left, even someone who has only come to check gets that share of the others' patches.
            others = sum(events[0].annotator != reader for events in by_patch.values())
            base, most = max(base, others if purpose == "second" else 0), size
        count = max(0, min(int(share * base) - done, most, size - len(checks)))
        checks += [(candidates[position], purpose) for position in rng.permutation(len(candidates))[:count]]
    return checks
