"""Scores one brightfield patch for pen, blur, folds and bare glass, by fixed rules that need no labels.

Each rule gives its evidence as a multiple of its threshold, so that a minimum is "and" and a maximum is "or".
"""

import numpy as np

from histoloop_server.arrays import Floats, Integers, Pixels

# Colour is judged on a square grid of samples, averaged 2 × 2 into spots and those again into cells.
_SPOTS = 28
# A smaller patch is not judged on texture or shape: one nucleus could fill it.
_LEAST_TEXTURED_PX = 48
# A larger one is wider than a fat cell.
_WIDE_PX = 400
# Added to levels before taking ratios, which are otherwise noise near black.
_FLARE = 10

# Ratios of one channel to another that stained tissue does not reach.
_GREEN_TO_RED, _CYAN_TO_RED, _BLUE_TO_RED, _RED_TO_BLUE = 1.15, 1.6, 2.3, 6.0
# Sky blue, as green over red, blue over red and blue over green. Haematoxylin is more violet.
_AZURE = 1.22, 1.5, 1.12
# Lesser ratios, which count only where there is no texture: a mean difference between pixels two apart below this.
_INKY, _INKY_RED, _EVEN = 1.55, 2.0, 2.8
# Under translucent ink: blue over red, red over blue, the same in contrast, and the roughness left in blue.
_BLUE_VEIL, _RED_VEIL, _RED_CONTRAST, _VEILED_ROUGHNESS = 1.8, 2.1, 2.35, 9.0
# Stains give up to this much grey density for each unit of coloured density. Black ink adds grey alone.
_GREY_PER_COLOUR, _GREY_VEIL, _BLACK_LEVEL = 0.8, 0.42, 40
# The nearer an ink's colour is to a stain's, the more of the patch it must cover.
_AZURE_SPOTS, _TINTED_CELLS, _COLOURED_CELLS, _BLACK_CELLS = 12, 3, 8, 20

_BLUR_LINES = 24
# Fine over coarse curvature is 0.25 with no detail at all, and about 0.32 after a Gaussian of σ = 2 px.
_BLURRED_RATIO = 0.37
# Mean squared curvature; noise of 3 levels gives 54.
_MOST_NOISE_ENERGY, _LEAST_ENERGY = 54.0, 2.0

_FOLD_DIRECTIONS, _FOLD_POINTS, _FLANK_SPOTS = 16, 12, 7
# A fold's palest point, over the mean plus two standard deviations of the tissue beside it, and over usual tissue.
_OVER_FLANKS, _OVER_USUAL = 1.08, 1.4
_TISSUE_DENSITY, _LEAST_FOLD_DENSITY = 0.25, 0.85

_GLASS_LEVEL, _GLASS_TINT = 170, 16
# In levels below the background. Scanner noise raises both, and the darker a speck, the more tint it needs.
_STAIN_DEPTH, _STAIN_TINT, _TINT_PER_DEPTH, _MOST_NOISE = 7, 3, 0.12, 7.0
# One wall of a fat cell is enough to count as tissue. In a wide patch, fat has walls all over.
_STAINED_SHARE, _OCCUPIED_SHARE = 0.02, 0.15


def score(pixels: Pixels) -> Floats:
    """(4,): pen, blur, fold and glass for one (height, width, 3) RGB patch, each in [0, 1] and flagged above 0.5."""
    height, width = pixels.shape[:2]
    wide = min(height, width) > _WIDE_PX
    rows, columns = _spread(height, 2 * _SPOTS), _spread(width, 2 * _SPOTS)
    samples = _sampled(pixels, rows, columns)
    spots = _halved(samples)
    cells, palest = _halved(spots) + _FLARE, _paired(_paired(samples, np.maximum), np.maximum) + _FLARE
    pen, blur, fold = _pen_colour(spots, cells, palest), 0.0, 0.0
    if min(height, width) >= _LEAST_TEXTURED_PX:
        roughness = _halved(_halved(abs(samples - _sampled(pixels, abs(rows - 2), abs(columns - 2)))))
        blur, fold = _blur(pixels[..., 1]), _fold(spots)
        # Blur, too, takes away texture and fills pale gaps.
        pen = max(pen, min(_pen_veil(cells, palest, roughness), 1 / max(blur, 0.1) ** 2))
    evidence = np.array([pen, blur, fold, _glass(spots, wide)]) ** 6
    return np.asarray(evidence / (1 + evidence), np.float32)


def _pen_colour(spots: Floats, cells: Floats, palest: Floats) -> float:
    """Colours that no stain gives."""
    red, green, blue = spots + _FLARE
    azure = np.minimum(np.minimum(green / _AZURE[0], blue / _AZURE[1]) / red, blue / green / _AZURE[2])
    red, green, blue = cells
    vivid, black = np.maximum(blue / red / _BLUE_TO_RED, red / blue / _RED_TO_BLUE), _BLACK_LEVEL / cells.max(axis=0)
    # H&E and DAB absorb green more than red. A stroke tints even the palest samples; specks of margin ink do not.
    red, green, blue = palest
    greenish = green / red * np.maximum(np.minimum(green / blue, 1) / _GREEN_TO_RED, 1 / _CYAN_TO_RED)
    found = (azure, _AZURE_SPOTS), (greenish, _TINTED_CELLS), (vivid, _COLOURED_CELLS), (black, _BLACK_CELLS)
    # Squared, because these ratios stay near 1 even for bare glass.
    return max(_nth(evidence, -count) for evidence, count in found) ** 2


def _pen_veil(cells: Floats, palest: Floats, roughness: Floats) -> float:
    """Ink as red as blood or as dark as nuclei. It multiplies all that is under it: pale gaps, and contrast too."""
    red, green, blue = cells
    # Eosin passes blue, which red ink does not: this keeps even pink, such as colloid, out.
    inky = np.maximum(np.minimum(red / green / _INKY_RED, red / blue / _INKY), blue / red / _INKY)
    even = np.minimum(inky, _EVEN / (roughness[1] + 0.01))
    # Over 2 × 2 cells, which nearly always hold a gap between nuclei.
    red, green, blue = palest = _paired(palest, np.maximum, stride=1)
    rough_red, _, rough_blue = _paired(roughness, np.add, stride=1) / 4 + 0.5
    redness = red / np.maximum(green, blue)
    # Red cells and muscle fibres have edges in blue, so they keep more contrast there than ink would leave.
    dimmed = np.minimum(rough_red / np.maximum(redness, _RED_CONTRAST), _VEILED_ROUGHNESS) / rough_blue
    tinted = np.maximum(np.minimum(redness / _RED_VEIL, dimmed), blue / red / _BLUE_VEIL)
    high, low = palest.max(axis=0), palest.min(axis=0)
    grey = (np.log((255 + _FLARE) / high) - _GREY_PER_COLOUR * np.log(high / low)) / _GREY_VEIL
    return max(_nth(even, -_COLOURED_CELLS) ** 2, _nth(tinted, -_TINTED_CELLS) ** 2, _nth(grey, -_BLACK_CELLS))


def _blur(green: Pixels) -> float:
    """Curvature over 2 px against that over 4 px, along some rows and columns. Stain strength cancels out."""
    # One line a column, so that the slices below are contiguous.
    rows, columns = (way[_spread(len(way), _BLUR_LINES)].T.astype(np.float32, order="C") for way in (green, green.T))
    finest, fine, coarse = ((_curvature(rows, step) + _curvature(columns, step)) / 2 for step in (1, 2, 4))
    # Sensor noise is sharp even when the tissue is not, and adds the same at every step.
    noise = min(finest, _MOST_NOISE_ENERGY)
    ratio = (max(fine - noise, 1e-3) / max(coarse - noise, 1e-3)) ** 0.5
    # A blank patch has no edges to be blurred.
    return float(min(_BLURRED_RATIO / ratio, coarse / (2 * noise + _LEAST_ENERGY)))


def _curvature(lines: Floats, step_px: int) -> float:
    bends = lines[2 * step_px :] + lines[: -2 * step_px] - 2 * lines[step_px:-step_px]
    return float(np.vdot(bends, bends)) / bends.size


def _fold(spots: Floats) -> float:
    """An unbroken straight band, denser all along than one layer of the tissue on either side of it ever gets."""
    density = np.log((255 + _FLARE) / (spots.sum(axis=0).ravel() / 3 + _FLARE))
    tissue = density[density > _TISSUE_DENSITY]
    if not tissue.size:
        return 0.0
    along = density.take(_LINES)
    means = along.sum(axis=0) / _FOLD_POINTS
    # A row of nuclei is dense too, but the lone nuclei and cell walls beside it are nearly as dense.
    densest = means + 2 * np.sqrt(np.square(along - means).sum(axis=0) / _FOLD_POINTS)
    flanks = _OVER_FLANKS * np.maximum(densest[: -2 * _FLANK_SPOTS], densest[2 * _FLANK_SPOTS :])
    least = max(_OVER_USUAL * _nth(tissue, tissue.size // 2), _LEAST_FOLD_DENSITY)
    return float((along.min(axis=0)[_FLANK_SPOTS:-_FLANK_SPOTS] / np.maximum(flanks, least)).max())


def _glass(spots: Floats, wide: bool) -> float:
    """Bright, nearly grey, and with next to nothing both darker and of another hue: dust and bubbles are grey."""
    ranked = np.sort(spots.reshape(3, -1))
    background = ranked[:, _SPOTS**2 // 2]
    noise = min(float((ranked[:, -(_SPOTS**2) // 20] - background).min()), _MOST_NOISE)
    bright = float(ranked[1, _SPOTS**2 // 4]) / _GLASS_LEVEL
    grey = _GLASS_TINT / (float(background.max() - background.min()) + 1)
    depth = background[:, None, None] - spots
    deepest = depth.max(axis=0)
    tint = deepest - depth.min(axis=0) - _TINT_PER_DEPTH * deepest
    stained = (deepest > _STAIN_DEPTH + noise) & (tint > _STAIN_TINT + noise)
    bare = _STAINED_SHARE * stained.size / (int(np.count_nonzero(stained)) + 1)
    if wide:
        occupied = _halved(_halved(stained.astype(np.float32))) > 0.1
        bare = max(bare, _OCCUPIED_SHARE / (float(occupied.mean()) + 0.01))
    return min(bright**2, grey, bare)


def _spread(length: int, count: int) -> Integers:
    """The middles of `count` equal parts of `length`."""
    return np.arange(length, 2 * count * length, 2 * length) // (2 * count)


def _sampled(pixels: Pixels, rows: Integers, columns: Integers) -> Floats:
    return pixels.take(rows, axis=0).take(columns, axis=1).transpose(2, 0, 1).astype(np.float32, order="C")


def _paired(planes: Floats, combine: np.ufunc, stride: int = 2) -> Floats:
    """Each 2 × 2 block, combined into one value."""
    rows = combine(planes[..., :-1:stride, :], planes[..., 1::stride, :])
    return np.asarray(combine(rows[..., :-1:stride], rows[..., 1::stride]))


def _halved(planes: Floats) -> Floats:
    return _paired(planes, np.add) / 4


def _nth(values: Floats, rank: int) -> float:
    return float(np.partition(values.ravel(), rank)[rank])


def _lines() -> Integers:
    """(points, offsets, directions): the spots along straight lines. Outside the patch they follow its edge."""
    middle, reach = (_SPOTS - 1) / 2, _SPOTS // 2 - 3 + _FLANK_SPOTS
    along = np.linspace(1 - middle, middle - 1, _FOLD_POINTS)[:, None, None]
    across = np.arange(-reach, reach + 1)[:, None]
    points = (along + 1j * across) * np.exp(1j * np.pi * np.arange(_FOLD_DIRECTIONS) / _FOLD_DIRECTIONS)
    x, y = (np.rint(middle + part).clip(0, _SPOTS - 1).astype(np.intp) for part in (points.real, points.imag))
    return np.asarray(y * _SPOTS + x)


_LINES = _lines()
