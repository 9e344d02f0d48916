import numpy as np
import pytest
from PIL import Image, ImageDraw
from scipy.ndimage import gaussian_filter

from histoloop_server.features.encoders.synthetic import stained_pictures
from histoloop_server.features.images.quality import score

KINDS = ("pen", "blur", "fold", "glass")
# The share of red, green and blue light that each lets through.
INKS = {"green": (0.15, 0.7, 0.55), "blue": (0.15, 0.45, 0.85), "black": (0.1, 0.1, 0.1), "red": (0.9, 0.06, 0.06)}
TISSUE = stained_pictures(12, 224, seed=0)


def flags(pixels):
    return {kind for kind, value in zip(KINDS, score(pixels), strict=True) if value > 0.5}


def noisy(pixels, levels):
    return (pixels + np.random.default_rng(0).normal(0, levels, pixels.shape)).round().clip(0, 255).astype(np.uint8)


def plain(colour, shape=(224, 224), noise=1):
    return noisy(np.full((*shape, 3), colour), noise)


def blurred(pixels, sigma_px):
    return gaussian_filter(pixels.astype(float), (sigma_px, sigma_px, 0)).round().astype(np.uint8)


def stroke(ends, width_px):
    mask = Image.new("1", (224, 224))
    ImageDraw.Draw(mask).line(ends, fill=1, width=width_px)
    return np.asarray(mask)[..., None]


def read(path):
    with Image.open(path) as picture:
        return np.asarray(picture.convert("RGB"))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("shape", [(1, 1), (8, 8), (32, 32), (48, 48), (1, 300), (300, 2), (97, 411), (2048, 2048)])
def test_any_size_and_colour_gives_four_bounded_scores(shape):
    random = np.random.default_rng(0).integers(256, size=(*shape, 3), dtype=np.uint8)
    for pixels in (random, *(np.full_like(random, colour) for colour in (0, 255, (255, 0, 0), (0, 255, 0)))):
        scores = score(pixels)
        assert (scores.shape, scores.dtype) == ((4,), np.float32)
        assert ((scores >= 0) & (scores <= 1)).all()


@pytest.mark.parametrize("shape", [(1, 1), (8, 8), (32, 32), (60, 224), (224, 224), (600, 600)])
def test_colour_is_judged_at_any_size(shape):
    assert flags(plain(243, shape)) == {"glass"}
    assert flags(plain((40, 160, 140), shape)) == {"pen"}


@pytest.mark.parametrize("strength", [1, 0.4])
def test_tissue_is_not_flagged_even_if_pale(strength):
    assert not any(flags((255 * (picture / 255) ** strength).astype(np.uint8)) for picture in TISSUE)


def test_dab_is_not_flagged():
    for picture in TISSUE:
        density = np.log(256 / (picture[..., 1:2] + 1.0)).clip(0, 2)
        assert not flags((245 * np.exp(-density * (0.4, 0.7, 1.0))).astype(np.uint8))


@pytest.mark.parametrize("ink", INKS)
def test_pen_is_flagged_on_glass_and_over_tissue(ink):
    for picture in (plain(243), *TISSUE):
        assert "pen" in flags(np.where(stroke((0, 60, 224, 150), 80), picture * INKS[ink], picture).astype(np.uint8))


@pytest.mark.parametrize("passed", [(0.45, 0.45, 0.45), (0.5, 0.85, 0.7), (0.4, 0.6, 0.9)])
def test_translucent_ink_is_flagged_over_tissue(passed):
    for picture in TISSUE:
        assert "pen" in flags(np.where(stroke((0, 60, 224, 150), 110), picture * passed, picture).astype(np.uint8))


def test_a_thin_blue_stroke_is_pen_and_green_specks_are_not():
    assert "pen" in flags(np.where(stroke((0, 40, 224, 170), 8), plain((110, 160, 215)), plain(243)))
    specks = np.kron(np.random.default_rng(0).random((28, 28)) < 0.04, np.ones((8, 8), bool))[..., None]
    assert not flags(np.where(specks, plain((30, 150, 140)), TISSUE[0]))


def test_blurred_red_tissue_is_not_also_pen():
    muscle = noisy(gaussian_filter(plain((190, 70, 100), noise=40).astype(float), (1, 1, 0)), 3)
    assert not flags(muscle)
    assert flags(blurred(muscle, 2)) == {"blur"}


def test_red_is_ink_only_without_texture():
    assert flags(plain((200, 50, 70))) == {"pen"}
    assert not flags(plain((200, 50, 70), noise=10))
    assert not flags(plain((230, 130, 190)))


def test_blur_is_graded_and_seen_through_noise():
    for picture in TISSUE:
        sharp, soft, softer = (score(blurred(picture, sigma_px))[1] for sigma_px in (0, 1, 2))
        assert sharp < soft < softer
        assert softer > 0.5
        assert "blur" in flags(noisy(blurred(picture, 2.5), 1))


@pytest.mark.parametrize("ends", [(0, 100, 224, 100), (0, 0, 224, 224), (150, 0, 90, 224)])
def test_a_dense_band_in_tissue_is_a_fold(ends):
    tissue = noisy(gaussian_filter(plain((180, 110, 170), noise=60).astype(float), (1, 1, 0)), 3)
    layered = (255 * (tissue / 255) ** 2.5).astype(np.uint8)
    assert flags(np.where(stroke(ends, 40), layered, tissue)) == {"fold"}
    assert not flags(layered)
    assert not flags(np.where(stroke((0, 0, 0, 224), 200), layered, tissue))


def test_a_stained_wall_is_fat_and_a_grey_line_is_not():
    line = stroke((0, 40, 224, 170), 6)
    assert not flags(np.where(line, plain((200, 150, 195)), plain(243)))
    assert flags(np.where(line, plain(120), plain(243))) == {"glass"}


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("almost-white-2", "glass"),
        ("no-tissue-line", "glass"),
        ("no-tissue-red-pen", "pen"),
        ("tcga-green-pen", "pen"),
        ("very-low-nuclei-score-red-pen-level1", "pen"),
        ("wsi-blue-pen", "pen"),
    ],
)
def test_real_artifacts_are_flagged(public_data, name, kind):
    assert kind in flags(read(public_data / "artifacts" / f"{name}.png"))


def test_a_real_fold_and_red_ink_are_flagged_and_the_tissue_beside_them_is_not(public_data):
    picture = read(public_data / "artifacts" / "high-nuclei-score-red-pen-level1.png")
    assert flags(picture[170:394, :224]) == {"fold"}
    assert flags(picture[10:110, 205:305]) == {"pen"}
    assert not flags(picture[:224, :200])


@pytest.mark.parametrize("name", ["04_LYMPHO", "05_DEBRIS", "06_MUCOSA", "07_ADIPOSE"])
def test_real_tissue_that_resembles_an_artifact_is_flagged_only_once_blurred(public_data, name):
    tiles = [read(path) for path in sorted((public_data / "kather2016" / name).glob("*.jpg"))[::10]]
    assert np.mean([bool(flags(tile)) for tile in tiles]) < 0.1
    assert np.mean(["blur" in flags(blurred(tile, 2)) for tile in tiles]) > 0.85
