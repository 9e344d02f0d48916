"""Learning curves averaged over seeds, and the labels that each strategy needs."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean, stdev

import pyarrow as pa

from histoloop.simulation.curve import Point
from histoloop.simulation.metrics import TITLES


@dataclass(frozen=True)
class Average:
    """Over the seeds. `margin` is half the width of the mean's 95% interval."""

    strategy: str
    labels: int
    mean: float
    deviation: float
    margin: float
    seeds: int


@dataclass(frozen=True)
class Need:
    """`labels` is None if the target was not reached, and `saved` also if `random` did not reach it."""

    strategy: str
    labels: float | None
    saved: float | None


def strategies_of(points: Sequence[Point]) -> list[str]:
    return list(dict.fromkeys(point.strategy for point in points))


def averages(
    points: Sequence[Point], value: Callable[[Point], float | None] = lambda point: point.metrics.balanced_accuracy
) -> list[Average]:
    from scipy.special import stdtrit

    values: dict[tuple[str, int], list[float]] = defaultdict(list)
    for point in sorted(points, key=lambda point: point.labels):
        if (found := value(point)) is not None:
            values[point.strategy, point.labels].append(found)
    # Pools can run out at different counts, and a mean of the seeds that are left would be of other test sets.
    seeds = {name: max(len(own) for key, own in values.items() if key[0] == name) for name, _ in values}
    result = []
    for key, own in values.items():
        if len(own) < seeds[key[0]]:
            continue
        deviation = stdev(own) if len(own) > 1 else 0
        margin = float(stdtrit(max(1, len(own) - 1), 0.975)) * deviation / len(own) ** 0.5
        result.append(Average(*key, fmean(own), deviation, margin, len(own)))
    return result


def default_target(points: Sequence[Point]) -> float:
    """What `random` ends at, or without it the weakest strategy."""
    last = {average.strategy: average.mean for average in averages(points)}
    return last.get(_baseline(points), min(last.values()))


def needs(points: Sequence[Point], target: float) -> list[Need]:
    """Where each mean curve first reaches the target, between its two nearest points."""
    reached: dict[str, float] = {}
    before: dict[str, Average] = {}
    for now in averages(points):
        if now.mean >= target and now.strategy not in reached:
            last = before.get(now.strategy)
            over = (now.mean - target) / (now.mean - last.mean) * (now.labels - last.labels) if last else 0
            reached[now.strategy] = now.labels - over
        before[now.strategy] = now
    baseline = reached.get(_baseline(points))
    return [
        Need(name, reached.get(name), 1 - reached[name] / baseline if baseline and name in reached else None)
        for name in strategies_of(points)
    ]


def _baseline(points: Sequence[Point]) -> str:
    """The plainest arm that picks at random."""
    return min((name for name in strategies_of(points) if name.partition("+")[0] == "random"), key=len, default="")


def as_table(points: Sequence[Point]) -> pa.Table:
    shared = ("strategy", "seed", "labels", "artifacts")
    rows = [{n: getattr(point, n) for n in shared} | {n: getattr(point.metrics, n) for n in TITLES} for point in points]
    return pa.Table.from_pylist(rows)


def as_text(points: Sequence[Point], target: float) -> str:
    cells = {(a.labels, a.strategy): f"{100 * a.mean:.1f} ± {100 * a.deviation:.1f}" for a in averages(points)}
    strategies = strategies_of(points)
    lines = [
        "Balanced accuracy in %, mean ± standard deviation over seeds",
        "labels" + "".join(f"{strategy:>18}" for strategy in strategies),
    ]
    for labels in sorted({labels for labels, _ in cells}):
        lines.append(f"{labels:>6}" + "".join(f"{cells.get((labels, strategy), ''):>18}" for strategy in strategies))
    counts = (
        f"{need.strategy} {'not reached' if need.labels is None else round(need.labels)}"
        for need in needs(points, target)
    )
    return "\n".join([*lines, f"Labels needed for {target:.1%}: {', '.join(counts)}"])
