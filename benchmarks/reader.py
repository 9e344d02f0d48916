"""A simulated reader, who corrects a field until it has the true nuclei."""

from collections.abc import Sequence

from histoloop import Field, Nucleus
from histoloop.cells.matching import candidates, matched


def correct(field: Field, truth: Sequence[Nucleus], radius_px: float = 6) -> None:
    """An outline that overlaps the true one by half is left as it is, as is a point within the radius."""
    truth = [n for n in truth if 0 <= n.x - field.x < field.width and 0 <= n.y - field.y < field.height]
    found = list(field.nuclei)
    right = matched(candidates(truth, found, radius_px))
    centres = ([Nucleus(each.label, each.x, each.y) for each in some] for some in (truth, found))
    free = [
        pair for pair in candidates(*centres, radius_px) if pair.found not in right and pair.true not in right.values()
    ]
    partners = right | matched(free)
    for row, each in enumerate(found):
        if row not in partners:
            field.delete(each)
            continue
        true = truth[partners[row]]
        if row not in right:
            field.redraw(each, true.outline, at=None if true.outline else (true.x, true.y))
        if each.label != true.label:
            field.reclassify(each, true.label)
    for row in sorted(set(range(len(truth))) - set(partners.values())):
        true = truth[row]
        field.add(true.label, true.outline, at=None if true.outline else (true.x, true.y))
