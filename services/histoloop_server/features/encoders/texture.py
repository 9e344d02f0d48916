"""Grey-level statistics, Haralick's features and Gabor responses: an encoder with no weights to download."""

from functools import cache

import numpy as np

from histoloop_server.arrays import Floats, Pixels

INPUT_PX = 128
_LEVELS = 16
_DISTANCES_PX = (1, 3)
_WAVELENGTHS_PX = (3, 6, 12, 24)
_ORIENTATIONS = 6


def describe(patch: Pixels) -> Floats:
    """(3, side, side). Each feature is averaged or sorted over directions, as tissue has no up or down."""
    channels = patch.astype(np.float32) / 255
    parts = [_statistics(channel) for channel in (*channels, channels[0] - channels[1], channels[2] - channels[0])]
    parts += [haralick(co_occurrences(channel, distance)) for channel in patch for distance in _DISTANCES_PX]
    return np.concatenate([*parts, gabor(channels.mean(axis=0))]).astype(np.float32)


def co_occurrences(channel: Pixels, distance: int) -> Floats:
    """How often two grey levels lie that far apart, across, down or diagonally. It is symmetric, and sums to 1."""
    levels, d = channel.astype(np.intp) * _LEVELS // 256, distance
    pairs = [(levels[:, :-d], levels[:, d:]), (levels[:-d], levels[d:])]
    pairs += [(levels[:-d, :-d], levels[d:, d:]), (levels[:-d, d:], levels[d:, :-d])]
    counts = np.sum([np.bincount((a * _LEVELS + b).ravel(), minlength=_LEVELS**2) for a, b in pairs], axis=0)
    counts = counts.reshape(_LEVELS, _LEVELS)
    return np.asarray((counts + counts.T) / (2 * counts.sum()))


def haralick(p: Floats) -> Floats:
    """The first thirteen features of Haralick et al. (1973), in their order."""
    i, j = np.indices(p.shape)
    marginal = p.sum(axis=0)
    sums, differences = (np.bincount(by.ravel(), p.ravel()).astype(float) for by in (i + j, abs(i - j)))
    (mean, variance), (sum_mean, sum_variance) = _moments(marginal), _moments(sums)
    joint, single = _entropy(p), _entropy(marginal)
    return np.array(
        [
            (p**2).sum(),
            (p * (i - j) ** 2).sum(),
            ((p * i * j).sum() - mean**2) / variance if variance > 1e-12 else 1,
            variance,
            (p / (1 + (i - j) ** 2)).sum(),
            sum_mean,
            sum_variance,
            _entropy(sums),
            joint,
            _moments(differences)[1],
            _entropy(differences),
            (joint - 2 * single) / single if single > 1e-12 else 0,
            np.sqrt(max(0, 1 - np.exp(-2 * (2 * single - joint)))),
        ]
    )


def gabor(grey: Floats) -> Floats:
    """For each wavelength, the root-mean-square responses to the orientations, from the weakest up."""
    power = np.abs(np.fft.fft2(grey - grey.mean())).ravel() ** 2 / grey.size**2
    return np.ravel(np.sqrt(np.sort(_gabor_bank(len(grey)) @ power.astype(np.float32), axis=1)))


@cache
def _gabor_bank(side: int) -> Floats:
    """(wavelengths, orientations, side²): each filter's squared gain at each frequency, an octave wide."""
    v, u = (axis.ravel() for axis in np.meshgrid(*[np.fft.fftfreq(side)] * 2, indexing="ij"))
    frequency = 1 / np.array(_WAVELENGTHS_PX)[:, None, None]
    angle = np.pi * np.arange(_ORIENTATIONS)[:, None] / _ORIENTATIONS
    squared = (u - frequency * np.cos(angle)) ** 2 + (v - frequency * np.sin(angle)) ** 2
    return np.asarray(np.exp(-squared / (0.28 * frequency) ** 2), np.float32)


def _statistics(channel: Floats) -> Floats:
    slopes = np.hypot(np.diff(channel, axis=0)[:, 1:], np.diff(channel, axis=1)[1:])
    ordered = np.sort(channel[::2, ::2], axis=None)
    quantiles = ordered[(np.array([0.05, 0.25, 0.5, 0.75, 0.95]) * len(ordered)).astype(int)]
    return np.array([channel.mean(), channel.std(), *quantiles, slopes.mean(), slopes.std()])


def _moments(p: Floats) -> tuple[float, float]:
    values = np.arange(len(p))
    return float(p @ values), float(p @ (values - p @ values) ** 2)


def _entropy(p: Floats) -> float:
    return float(-(p[p > 0] * np.log(p[p > 0])).sum())
