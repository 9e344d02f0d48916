"""Leases the next fields to correct, with a detector's nuclei in them."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from histoloop.errors import InvalidInput, UnreadableFile
from histoloop_server.orchestrator import leases
from histoloop_server.orchestrator.access.caller import current
from histoloop_server.orchestrator.cases import Split
from histoloop_server.orchestrator.cells import choosing, fields
from histoloop_server.orchestrator.cells.detectors import Detector
from histoloop_server.orchestrator.cells.fields import Version
from histoloop_server.orchestrator.cells.proposing import look, proposal, source_of
from histoloop_server.orchestrator.cells.teaching import Teaching
from histoloop_server.orchestrator.loop.pool import Pool
from histoloop_server.orchestrator.loop.sampling import equally_of
from histoloop_server.orchestrator.loop.state import ProjectState
from histoloop_server.orchestrator.patch_id import PatchId

MOST_FIELDS = 200
# Beyond those that were asked for, the detector looks at about this many pixels' worth of fields, and at most 64.
_SURVEYED_PIXELS = 6_000_000
_MOST_SURVEYED = 64


def next_fields(
    state: ProjectState, count: int, holder: leases.Holder, split: Split, fresh: bool, go_on: Callable[[], None]
) -> list[Version]:
    """Unfinished drafts come first. A field that another reader holds is never offered."""
    if not 1 <= count <= MOST_FIELDS:
        raise InvalidInput(f"{count} fields were asked for. Ask for 1 to {MOST_FIELDS}.")
    with state.locks.offering:
        leased, teaching, database = state.leased(), Teaching(state), state.workspace.database
        is_admin = current.get().is_at_least("admin", state.project_id)
        project, standing, pool = teaching.project, teaching.standing, state.snapshot().pools[split]
        if split != "training" and not len(pool):
            raise InvalidInput(f"No case is held out for {split}. Hold some out first.")
        if repeated := [key for key, each in leased.items() if each.batch_id == holder.batch_id]:
            return [standing.get(key, Version(key)) for key in repeated]
        # A suggestion would pull the answers that a detector is judged by towards its own.
        detector = teaching.draft(fresh) if split == "training" else None
        own = [key for key, each in leased.items() if each.annotator == holder.annotator]
        drafts = [
            each
            for key, each in standing.items()
            if each.state == "draft" and (key in own or key not in leased) and pool.rows([key])[0] >= 0
        ]
        drafts = [each for each in drafts if split == "training" or each.annotator == holder.annotator or is_admin]
        chosen = sorted(drafts, key=lambda each: each.annotator != holder.annotator)[:count]
        saved = [key for key, each in standing.items() if each.is_saved]
        picked: list[PatchId] = []
        for taken in ([*leased], [key for key in leased if key not in own]):
            if not (picked or len(chosen) == count):
                with suppress(*[UnreadableFile] * bool(chosen)):
                    picked = _pick(state, teaching, pool, split, detector, [*saved, *taken], count - len(chosen), go_on)
        found = dict(zip(picked, look(state, project, detector, picked), strict=True)) if detector else {}
        source_of(state, project, picked).keep(picked)
        go_on()
        with database.write() as connection:
            for key, history in fields.history(connection, project.id, picked).items():
                # One may have been saved meanwhile.
                if history[-1].is_saved:
                    chosen.append(history[-1])
                elif detector:
                    version, marks = proposal(key, detector, found[key][0])
                    chosen.append(replace(version, version=history[-1].version + 1))
                    fields.add(connection, project.id, chosen[-1], marks)
                else:
                    chosen.append(history[0])
            if chosen:
                leases.grant(connection, project.id, [each.id for each in chosen], holder)
        return chosen


def _pick(
    state: ProjectState,
    teaching: Teaching,
    pool: Pool,
    split: Split,
    detector: Detector | None,
    taken: Sequence[PatchId],
    count: int,
    go_on: Callable[[], None],
) -> list[PatchId]:
    project, is_focused = teaching.project, split == "training" and teaching.settings.strategy == "focus"
    # A held-out sample goes down one order, so that it stays a uniform one.
    seed = project.seed_for(detector.fields if detector else 0, f"{split} fields")
    rows = np.random.default_rng(seed).permutation(len(pool))
    rows = rows[~np.isin(rows, pool.rows(taken))]
    if not len(rows):
        return []
    cases = teaching.cases.numbers(pool.table.image_ids)[pool.table.parts[rows]]
    is_surveyed = is_focused and detector is not None
    first = pool.table.patch_id(rows[0])
    area = project.patch_size_px**2 if first.x or first.y else min(first.width * first.height, 1024**2)
    wanted = count + (min(_MOST_SURVEYED, max(count, _SURVEYED_PIXELS // area)) if is_surveyed else 0)
    lost: set[str] = set()
    while True:
        go_on()
        places = equally_of(cases, wanted) if is_focused else np.arange(min(wanted, len(rows)))
        ids = [pool.table.patch_id(row) for row in rows[places].tolist()]
        try:
            if not (detector and is_surveyed):
                source_of(state, project, ids).keep(ids)
                return ids
            seen = look(state, project, detector, ids)
            break
        except UnreadableFile:
            # One file that has moved must not hold up the work on all the others.
            lost |= source_of(state, project, ids).unreadable(ids)
            is_left = ~np.isin(pool.table.image_ids, list(lost))[pool.table.parts[rows]]
            if is_left.all() or not is_left.any():
                raise
            rows, cases = rows[is_left], cases[is_left]
    rarity = choosing.rarities(teaching.counts)
    worths = [choosing.worth(nuclei, doubt, rarity) for nuclei, doubt in seen]
    return [ids[place] for place in choosing.best(worths, cases[places].tolist(), count)]
