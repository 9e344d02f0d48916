"""Which of an image's patches get which class from shapes or from a mask."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray
from shapely.geometry.base import BaseGeometry

from histoloop.answers import ARTIFACT, UNSURE
from histoloop.exchange.masks import Mask

OUTSIDE = "shapes lie outside their slide"
OFF_TISSUE = "shapes lie where the pool has no patch"
CONFLICT = "patches were claimed by two classes"
OUTWEIGHED = "small shapes lie in a patch that is mostly another class"

MASK_SAMPLES_PER_SIDE = 8
_AROUND = np.array([(x, y) for y in (-1, 0, 1) for x in (-1, 0, 1)])
# An outline that was meant to lie within another may stray over its edge a little.
_NESTED_SHARE = 0.9
# A shape within a region of another class must cover this much of a patch to take it, which one cell does not.
_LEAST_FOCUS_SHARE = 0.1
_LEAST_GRADED_SHARE = 0.05


@dataclass
class Placed:
    """`labels` are by position among the rectangles. `small` counts the shapes that were smaller than a patch."""

    labels: dict[int, str] = field(default_factory=dict)
    skipped: Counter[str] = field(default_factory=Counter)
    small: int = 0


def place_shapes(
    shapes: Sequence[tuple[str | None, BaseGeometry]], rectangles: NDArray[Any], size: tuple[int, int]
) -> Placed:
    """A patch takes the class that covers more than half of it. A shape that wins none takes the one it lies most in.

    A shape within one of another class is cut out of it, even if its own class is None, which labels nothing.
    """
    cells = shapely.box(*rectangles[:, :2].T, *(rectangles[:, :2] + rectangles[:, 2:]).T)
    tree, areas, placed = shapely.STRtree(cells), shapely.area(cells), Placed()
    kept = _without_nested(shapes, least_area=float(areas.max(initial=0)) / 2)
    unions = {
        answer: shapely.disjoint_subset_union_all(
            [geometry for own, geometry in kept if own == answer and geometry.area]
        )
        for answer in dict.fromkeys(answer for answer, _ in kept)
    }
    winners: dict[int, set[str]] = defaultdict(set)
    for answer, union in unions.items():
        covered = np.zeros(len(cells))
        for part in shapely.get_parts(union):
            touched, overlaps = _overlaps(part, tree)
            covered[touched] += overlaps
        for cell in np.flatnonzero(covered > 0.5 * areas).tolist():
            winners[cell].add(answer)

    claims: dict[int, set[str]] = defaultdict(set)
    slide = shapely.box(0, 0, *size)
    for answer, geometry in kept:
        if (
            any(answer in winners.get(cell, ()) for cell in tree.query(geometry, "intersects").tolist())
            and geometry.area
        ):
            continue
        touched, overlaps = _overlaps(geometry, tree)
        if overlaps.sum() < 0.5 * (geometry.area or geometry.length or 1):
            placed.skipped[OFF_TISSUE if slide.intersects(geometry) else OUTSIDE] += 1
            continue
        # A line also takes every patch that it runs well through.
        crossed = touched[overlaps >= 0.5 * np.sqrt(areas[touched])].tolist() if not geometry.area else []
        placed.small += 1
        for cell in {int(touched[overlaps.argmax()]), *crossed}:
            others = winners.get(cell, set()) - {answer}
            is_focus = geometry.area >= _LEAST_FOCUS_SHARE * areas[cell]
            if all(is_focus and unions[other].intersects(geometry.representative_point()) for other in others):
                claims[cell].add(answer)
            else:
                placed.skipped[OUTWEIGHED] += 1
    return _settled(placed, winners | claims)


def place_mask(
    mask: Mask, frame: Sequence[int], answer_of: Callable[[int], str | None], rectangles: NDArray[Any]
) -> Placed:
    """As `place_shapes`, from samples of each patch. `frame` is the rectangle that the mask shows."""
    samples = _sampled(mask, frame, rectangles)
    values = _values_by_answer(samples, answer_of)
    placed, shares = Placed(), {answer: np.isin(samples, own).mean(axis=1) for answer, own in values.items()}
    for answer, share in shares.items():
        placed.labels |= dict.fromkeys(np.flatnonzero(share > 0.5).tolist(), answer)
    claims: dict[int, set[str]] = defaultdict(set)
    for answer, share in shares.items():
        cells = np.flatnonzero((share > 0) & (share <= 0.5))
        shifts = rectangles[cells, None, 2:] * _AROUND
        around = rectangles[cells, None] + np.dstack([shifts, 0 * shifts])
        fullest = np.isin(_sampled(mask, frame, around.reshape(-1, 4)), values[answer]).mean(axis=1).reshape(-1, 9)
        # A speck takes the patch that it lies most in. A larger region's rim has a fuller neighbour, if only on glass.
        for cell in cells[fullest.argmax(axis=1) == 4].tolist():
            placed.small += 1
            if cell in placed.labels:
                placed.skipped[OUTWEIGHED] += 1
            else:
                claims[cell].add(answer)
    return _settled(placed, claims)


def place_grades(
    mask: Mask, frame: Sequence[int], answer_of: Callable[[int], str | None], rectangles: NDArray[Any], normal: str
) -> Placed:
    """FocAL's rule: the commonest abnormal class if they cover 5% of a patch together, and otherwise the normal one.

    A patch that is over 95% unannotated stays unlabelled, and one that is mostly ARTIFACT or UNSURE is that.
    """
    samples = _sampled(mask, frame, rectangles, 2 * MASK_SAMPLES_PER_SIDE)
    shares = {
        answer: np.isin(samples, own).mean(axis=1) for answer, own in _values_by_answer(samples, answer_of).items()
    }
    grades, placed = [answer for answer in shares if answer not in (normal, ARTIFACT, UNSURE)], Placed()
    for cell in range(len(rectangles)):
        share = {answer: own[cell] for answer, own in shares.items()}
        abnormal = sum(share[grade] for grade in grades)
        if unusable := [answer for answer in (ARTIFACT, UNSURE) if share.get(answer, 0) > 0.5]:
            placed.labels[cell] = unusable[0]
        elif abnormal >= _LEAST_GRADED_SHARE:
            placed.labels[cell] = max(grades, key=share.__getitem__)
        elif normal in share and abnormal + share[normal] >= _LEAST_GRADED_SHARE:
            placed.labels[cell] = normal
    return placed


def _values_by_answer(samples: NDArray[Any], answer_of: Callable[[int], str | None]) -> dict[str, list[int]]:
    values: dict[str, list[int]] = defaultdict(list)
    for value in np.unique(samples[samples >= 0]).tolist():
        if (answer := answer_of(value)) is not None:
            values[answer].append(value)
    return values


def _sampled(
    mask: Mask, frame: Sequence[int], rectangles: NDArray[Any], per_side: int = MASK_SAMPLES_PER_SIDE
) -> NDArray[Any]:
    """(rectangles, samples), with −1 beyond the mask."""
    steps = (np.arange(per_side) + 0.5) / per_side
    columns, rows = (
        np.floor((rectangles[:, [axis]] + rectangles[:, [axis + 2]] * steps - frame[axis]) * length / frame[axis + 2])
        .astype(int)
        .clip(-1, length)
        for axis, length in enumerate(mask.values.shape[::-1])
    )
    padded = np.pad(mask.values, (0, 1), constant_values=-1)
    return np.asarray(padded[rows[:, :, None], columns[:, None, :]].reshape(len(rectangles), len(steps) ** 2))


def _settled(placed: Placed, claims: Mapping[int, set[str]]) -> Placed:
    for cell, answers in sorted(claims.items()):
        if len(answers) == 1:
            placed.labels[cell] = answers.pop()
        else:
            placed.skipped[CONFLICT] += 1
    return placed


def _without_nested(
    shapes: Sequence[tuple[str | None, BaseGeometry]], least_area: float
) -> list[tuple[str, BaseGeometry]]:
    large = [(answer, geometry) for answer, geometry in shapes if geometry.area > least_area]
    tree = shapely.STRtree([geometry for _, geometry in large])
    kept = []
    for answer, geometry in shapes:
        if answer is None:
            continue
        near = (large[index] for index in tree.query(geometry).tolist()) if geometry.area > least_area else ()
        smaller = [other for own, other in near if own != answer and other.area < _NESTED_SHARE * geometry.area]
        nested = [other for other in smaller if other.intersection(geometry).area >= _NESTED_SHARE * other.area]
        rest = geometry.difference(shapely.union_all(nested)) if nested else geometry
        if not rest.is_empty:
            kept.append((answer, rest))
    return kept


def _overlaps(geometry: BaseGeometry, tree: shapely.STRtree) -> tuple[NDArray[Any], NDArray[Any]]:
    """The cells that it touches, and its area in each; or its length, or for a point 1."""
    shapely.prepare(geometry)
    touched = np.sort(tree.query(geometry, "intersects"))
    cells = tree.geometries[touched]
    if not geometry.area:
        # A point on an edge belongs to the patch that begins there.
        on_far_edge = (shapely.bounds(cells)[:, 2:] <= geometry.bounds[:2]).any(axis=1)
        lengths = shapely.length(shapely.intersection(geometry, cells))
        return touched, np.asarray(lengths if geometry.length else 1 - on_far_edge / 2)
    areas = shapely.area(cells)
    # Clipping to a rectangle is many times faster than a general intersection.
    for index in np.flatnonzero(~shapely.contains(geometry, cells)).tolist():
        areas[index] = shapely.clip_by_rect(geometry, *cells[index].bounds).area
    return touched, areas
