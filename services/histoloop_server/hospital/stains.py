"""Whether a slide is stained as its route expects."""

from collections.abc import Iterable, Sequence

_H_AND_E_NAMES = ("H&E", "HE", "hematoxylin and eosin stain")
_H_AND_E_DYES = ("hematoxylin stain", "water soluble eosin stain")
H_AND_E = (*_H_AND_E_NAMES, *_H_AND_E_DYES)
_PAPANICOLAOU_NAMES = ("Papanicolaou", "Papanicolaou stain", "Pap", "Pap stain")
_PAPANICOLAOU_DYES = (*_H_AND_E_DYES, "orange G stain", "light green SF stain")


def stain_doubt(accepted: Sequence[str], stated: Sequence[str]) -> str:
    """Empty if they fit. `stated` is all that one source says, be it the scan or the order."""
    named = _folded(accepted)
    is_papanicolaou = bool(named & _folded(_PAPANICOLAOU_NAMES))
    known = named | _folded(_PAPANICOLAOU_NAMES + _PAPANICOLAOU_DYES) if is_papanicolaou else named
    if others := [stain for stain in stated if stain.casefold() not in known]:
        return f"The slide is stained with {others[0]!r}, which is not among the route's stains."
    # Papanicolaou's stain holds both of H&E's dyes, so an H&E slide names nothing that it lacks.
    if is_papanicolaou and stated and _folded(stated) <= _folded(_H_AND_E_DYES) and not named & _folded(_H_AND_E_NAMES):
        return f"The slide's only stated stains are {' and '.join(map(repr, stated))}, which is not Papanicolaou's."
    return ""


def _folded(stains: Iterable[str]) -> set[str]:
    return {stain.casefold() for stain in stains}
