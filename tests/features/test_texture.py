import numpy as np
import pytest

from histoloop_server.features.encoders import texture
from histoloop_server.features.encoders.synthetic import stained_pictures


def test_haralicks_features_of_two_levels_that_never_meet_themselves():
    energy, contrast, correlation, variance, homogeneity, sum_mean, *rest = texture.haralick(
        np.array([[0, 0.5], [0.5, 0]])
    )
    assert (energy, contrast, correlation, variance, homogeneity, sum_mean) == (0.5, 1, -1, 0.25, 0.5, 1)
    assert rest == pytest.approx([0, 0, np.log(2), 0, 0, -1, np.sqrt(0.75)])


def test_co_occurrences_of_upright_stripes():
    stripes = np.tile(np.array([0, 255], np.uint8), (200, 100))
    assert texture.co_occurrences(stripes, 1)[0, [0, -1]] == pytest.approx([1 / 8, 3 / 8], abs=0.002)
    assert texture.co_occurrences(stripes, 2)[0, -1] == 0


@pytest.mark.parametrize(("wavelength", "row"), [(6, 1), (24, 3)])
def test_a_grating_excites_one_orientation_of_its_own_wavelength(wavelength, row):
    responses = texture.gabor(np.tile(np.sin(2 * np.pi * np.arange(96) / wavelength), (96, 1))).reshape(4, 6)
    assert responses[row, -1] == responses.max() == pytest.approx(0.5, abs=0.01)
    assert responses[row, 0] < 0.01


def test_a_quarter_turn_changes_little_and_a_flat_patch_is_finite():
    patch = stained_pictures(1, 128, seed=3)[0].transpose(2, 0, 1)
    np.testing.assert_allclose(
        texture.describe(np.rot90(patch, axes=(1, 2))), texture.describe(patch), rtol=0.1, atol=0.01
    )
    assert np.isfinite(texture.describe(np.zeros((3, 128, 128), np.uint8))).all()
