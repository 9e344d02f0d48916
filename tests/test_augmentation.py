import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from histoloop_server import augmentation
from histoloop_server.resizing import with_mirrored_context

PATCH = np.random.default_rng(0).integers(40, 220, (1, 16, 16, 3), np.uint8)


@pytest.mark.parametrize(
    ("names", "count"),
    [([], 0), (["rotate"], 3), (["flip"], 2), (["rotate", "flip"], 7), (list(augmentation.CHANGES), 10)],
)
def test_copies_all_differ_from_the_patch_and_from_each_other(names, count):
    made = [PATCH, *augmentation.copies(PATCH, names, np.random.default_rng(0))]
    assert len({each.tobytes() for each in made}) == len(made) == count + 1


def test_turning_and_flipping_reach_the_eight_orientations():
    rng = np.random.default_rng(0)
    expected = {np.rot90(each, k).tobytes() for each in (PATCH[0], PATCH[0, ::-1]) for k in range(4)}
    assert {augmentation.changed(PATCH, ["rotate", "flip"], rng).tobytes() for _ in range(200)} == expected


@given(st.integers(0, 1000))
def test_both_scales_are_changed_alike(seed):
    rng, both = np.random.default_rng(seed), np.concatenate([PATCH, PATCH])
    for result in (augmentation.changed(both, ["rotate", "flip", "stain"], rng), augmentation.view(both, rng)):
        assert (result.shape, result.dtype) == (both.shape, np.uint8)
        assert np.array_equal(result[0], result[1])


def test_staining_changes_tissue_and_leaves_glass_white():
    patch = np.array([[[[255, 255, 255], [120, 60, 160]]]], np.uint8)
    rng = np.random.default_rng(0)
    glass, tissue = np.array([augmentation.stain(patch, rng)[0, 0] for _ in range(200)]).swapaxes(0, 1)
    assert (glass == 255).all()
    assert (tissue.std(axis=0) > 8).all()
    np.testing.assert_allclose(np.median(tissue, axis=0), [120, 60, 160], atol=8)


@pytest.mark.parametrize("side", [16, 17])
def test_a_mirrored_context_has_the_patch_in_its_middle(side):
    patch = np.zeros((side, side, 3), np.uint8)
    patch[:, side // 2 :] = 200
    centre, context = with_mirrored_context(patch)
    assert np.array_equal(centre, patch)
    assert context[0, [0, 5, -6, -1], 0].tolist() == [0, 0, 200, 200]
