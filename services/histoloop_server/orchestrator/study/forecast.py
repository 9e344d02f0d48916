"""What more labels would gain, from a power law through a learning curve."""

import numpy as np

from histoloop_server.arrays import Floats, Integers

_EXPONENTS = np.linspace(0.3, 1.2, 10)


def gains(labels: Integers, curves: Floats, more: int) -> Floats:
    """For each of (curves, points): the rise after the last point of the best a − b·labels^−c, with a ≤ 1 and b ≥ 0."""
    slopes, misfits = zip(*(_fitted(labels**-exponent, 1 - curves) for exponent in _EXPONENTS), strict=True)
    best = np.argmin(np.square(misfits).sum(axis=2), axis=0)
    fall = labels[-1] ** -_EXPONENTS - (labels[-1] + more) ** -_EXPONENTS
    return np.asarray(np.array(slopes)[best, np.arange(len(curves))] * fall[best])


def gain_interval(labels: Integers, curve: Floats, resampled: Floats, more: int) -> tuple[float, float, float]:
    """The gain and its 95% interval, from resampled cases and from the curve's own wobble about the law."""
    wobble = min((_fitted(labels**-exponent, 1 - curve[None])[1][0] for exponent in _EXPONENTS), key=np.linalg.norm)
    signs = np.random.default_rng(0).choice([-1, 1], resampled.shape)
    low, high = np.percentile(gains(labels, resampled - (signs - 1) * wobble, more), [2.5, 97.5])
    gain = float(gains(labels, curve[None], more)[0])
    return gain, min(gain, float(low)), max(gain, float(high))


def _fitted(x: Floats, errors: Floats) -> tuple[Floats, Floats]:
    """Least squares of floor + slope·x with neither below 0: the slopes, and what is left of the errors."""
    slopes = np.maximum((errors - errors.mean(axis=1, keepdims=True)) @ (x - x.mean()) / (x.var() * len(x)), 0)
    floors = errors.mean(axis=1) - slopes * x.mean()
    slopes = np.where(floors < 0, np.maximum(errors @ x / (x @ x), 0), slopes)
    return slopes, errors - np.maximum(floors, 0)[:, None] - slopes[:, None] * x
