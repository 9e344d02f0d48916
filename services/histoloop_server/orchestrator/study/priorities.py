"""Priority sampling (Duffield, Lund and Thorup, 2007): a random order, of which any beginning is a weighted sample."""

import numpy as np

from histoloop_server.arrays import Floats, Integers, Mask

_SUSPECT_RATE = 0.25


def rates(cases: Integers, guesses: Integers, is_suspect: Mask) -> Floats:
    """How readily each patch is drawn: more so in a small case or a class that seems rare, less if it looks bad.

    Any rates give a valid sample. Square roots lie halfway between a sample that is even over the tissue, and one that
    is even over the cases and the classes.
    """
    shares = np.bincount(guesses)[guesses] / len(guesses)
    rarity = np.maximum(shares, 0.002) ** -0.5
    return np.asarray(
        np.bincount(cases)[cases] ** -0.5 * rarity / rarity.mean() * np.where(is_suspect, _SUSPECT_RATE, 1)
    )


def turns(rates: Floats, rng: np.random.Generator) -> Floats:
    """The patches are drawn in ascending order of these."""
    return rng.random(len(rates)) / rates


def probabilities(rates: Floats, next_turn: Floats | float) -> Floats:
    """Of being among those drawn, given the turn of the first that was not; infinite if all were."""
    return np.asarray(np.minimum(1, rates * next_turn))
