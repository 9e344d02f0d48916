"""Whether more labels are worth their time. It reads the validation sample, and never the test set."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from histoloop.errors import InvalidInput
from histoloop.evaluation import Advice, CurvePoint
from histoloop.metrics import Tallies
from histoloop_server.arrays import Integers
from histoloop_server.orchestrator.labels import Labels
from histoloop_server.orchestrator.loop.fitting import Fitting
from histoloop_server.orchestrator.loop.model import Model
from histoloop_server.orchestrator.loop.snapshot import Snapshot
from histoloop_server.orchestrator.loop.state import ProjectState
from histoloop_server.orchestrator.study import forecast, intervals
from histoloop_server.orchestrator.study.evaluating import Reference
from histoloop_server.orchestrator.study.sample import Sample

_MORE = 100
_LEAST_OF_A_CLASS = 5
_LEAST_LABELS = 100
_LEAST_VALIDATED = 100
_MOST_VALIDATED = 20_000
# The same from one call to the next, so that only the last point is fitted again.
_LADDER = np.unique(np.round(10 * 1.35 ** np.arange(50)).astype(int))
_POINTS = 7
_FEWEST_POINTS = 4
# Quicker is a program or an import, and slower a break.
_PACE_S = (0.3, 90)


def advise(state: ProjectState, snapshot: Snapshot, worth: float, fresh: bool, go_on: Callable[[], None]) -> Advice:
    if not 0 < worth < 1:
        raise InvalidInput(f"worth is {worth:g}. Give a gain in balanced accuracy, such as 0.01 for one point.")
    minutes, to_label = _minutes(snapshot.labels), list(_too_few_labels(snapshot))
    if not len(snapshot.pools["validation"]):
        reason = "No case is held out for validation, so progress cannot be measured. Hold some out."
        return Advice("continue" if to_label else "validate", [*to_label, reason], [], minutes=minutes)
    reference = (
        Reference.of(Sample(state, snapshot, "validation"), snapshot, set())
        if len(np.unique(snapshot.targets)) > 1
        else None
    )
    to_read = list(_too_few_reads(snapshot.project.classes, reference)) if reference else []
    steps = _steps(state, snapshot, reference, fresh, go_on) if reference and len(reference.truth) else {}
    advice = replace(_forecast(steps), minutes=minutes)
    if to_label or to_read:
        return replace(advice, verdict="continue" if to_label else "validate", reasons=[*to_label, *to_read])
    reasons = []
    if snapshot.project.trains_in_jobs:
        reasons.append(
            "The curve is of a plain head on the encoder's embeddings, as training each point would take long."
        )
    is_enough = advice.gain_high is not None and advice.gain_high < worth
    outlook = "are unlikely to" if is_enough else "may yet"
    reasons.insert(
        0, f"{_MORE} more labels {outlook} add {worth:.1%} to the balanced accuracy, which would be worth them."
    )
    return replace(advice, verdict="stop" if is_enough else "continue", reasons=reasons)


def _too_few_labels(snapshot: Snapshot) -> Iterator[str]:
    counts = dict(
        zip(
            snapshot.project.classes,
            np.bincount(snapshot.targets, minlength=len(snapshot.project.classes)),
            strict=True,
        )
    )
    if unseen := [name for name, count in counts.items() if not count]:
        yield f"No patch has been labelled {', '.join(unseen)}. Find one on a slide, and label similar ones."
    if scarce := [name for name, count in counts.items() if 0 < count < _LEAST_OF_A_CLASS]:
        yield f"Fewer than {_LEAST_OF_A_CLASS} patches have been labelled {', '.join(scarce)}."
    if len(snapshot.targets) < _LEAST_LABELS:
        yield f"With fewer than {_LEAST_LABELS} labels, it is too early to tell."


def _too_few_reads(classes: Sequence[str], reference: Reference) -> Iterator[str]:
    if len(reference.truth) < _LEAST_VALIDATED:
        yield f"The validation sample has {len(reference.truth)} patches with a class, and needs {_LEAST_VALIDATED}."
        return
    if not reference.cases.any():
        yield "The validation sample is of one case, which says nothing of how patients differ. Hold more out."
    counts = Counter(reference.truth.tolist())
    if scarce := [name for target, name in enumerate(classes) if counts[target] < _LEAST_OF_A_CLASS]:
        yield (
            f"The validation sample has fewer than {_LEAST_OF_A_CLASS} patches of {', '.join(scarce)}. If its cases "
            "have no more, hold out some that do."
        )


def _steps(
    state: ProjectState, snapshot: Snapshot, reference: Reference, fresh: bool, go_on: Callable[[], None]
) -> dict[int, Tallies]:
    """How models of the first so many labels do."""
    workspace, draft, found = state.workspace, state.model(snapshot, fresh), {}
    rows = np.arange(min(len(reference.truth), _MOST_VALIDATED))
    points = workspace.outliers.map_vectors(draft.space_key, reference.table.stored[rows])
    for count, model in _earlier_models(state, snapshot, draft):
        go_on()
        scores = workspace.inference.score(model.key("head"), points, len(snapshot.project.classes), ["probabilities"])
        found[count] = reference.outcomes(snapshot, scores["probabilities"]).tallies(rows)
    return found


def _earlier_models(state: ProjectState, snapshot: Snapshot, draft: Model) -> Iterator[tuple[int, Model]]:
    project, given = snapshot.project, snapshot.labels
    first_at = {event.patch: event.at for event in reversed(given.live)}
    # Within one call or import, the pool's order is a random one.
    places = sorted(
        zip(
            map(first_at.__getitem__, given.agreed),
            snapshot.pool.rows(list(given.agreed)).tolist(),
            given.agreed,
            strict=True,
        )
    )
    patches = [patch for _, row, patch in places if row >= 0]
    counts: Integers = np.cumsum([isinstance(given.agreed[patch], int) for patch in patches])
    plain = replace(project, learning=replace(project.learning, classifier=None, joint=False, augment=[]))
    for count in [*_LADDER[counts[-1] > 1.1 * _LADDER][1 - _POINTS :].tolist(), int(counts[-1])]:
        earlier = Snapshot(plain, snapshot.pools, given.about(set(patches[: np.searchsorted(counts, count) + 1])))
        if count == counts[-1] and not project.trains_in_jobs:
            yield count, draft
        elif len(np.unique(earlier.targets)) > 1:
            yield count, Fitting(state.workspace, earlier).trial(state.frozen_sight(snapshot.pool, draft))


def _forecast(steps: dict[int, Tallies]) -> Advice:
    curve, resampled = [], []
    for count, tallies in steps.items():
        value = float(tallies.balanced_accuracy(tallies.once)[0])
        resampled.append(tallies.balanced_accuracy(intervals.resamples(tallies.case_count, np.random.default_rng(0))))
        curve.append(
            CurvePoint(count, value, *intervals.bounds(value, resampled[-1], intervals.class_balanced(tallies)))
        )
    if len(curve) < _FEWEST_POINTS or curve[-1].low is None:
        return Advice("continue", [], curve)
    values = np.array([point.value for point in curve])
    return Advice(
        "continue", [], curve, *forecast.gain_interval(np.array(list(steps)), values, np.column_stack(resampled), _MORE)
    )


def _minutes(given: Labels) -> float | None:
    sittings: dict[str, Counter[float]] = defaultdict(Counter)
    for event in given.live:
        sittings[event.annotator][event.at] += 1
    gaps = [(later - earlier, own[later]) for own in sittings.values() for earlier, later in pairwise(sorted(own))]
    paced = [(gap, count) for gap, count in gaps if gap <= _PACE_S[1] * count]
    seconds = sum(gap for gap, _ in paced) / max(1, labels := sum(count for _, count in paced))
    return _MORE * seconds / 60 if labels >= 10 and seconds >= _PACE_S[0] else None
