import numpy as np
import openslide
import pytest
from PIL import Image

import histoloop
from histoloop_server.features.images import grid as grids
from histoloop_server.features.images.resampling import read_scaled
from histoloop_server.features.images.sources import open_source
from histoloop_server.features.images.sources.source import Rectangle
from tests import made


def corners(path, side=32):
    with open_source(path) as source:
        return {(x, y) for x, y, _, _ in grids.plan(source, side, side)[0].tolist()}


def grid(start, stop, side=32):
    return {(x, y) for x in range(start, stop, side) for y in range(start, stop, side)}


@pytest.mark.parametrize("reductions", [(1,), (1, 2, 4)])
def test_the_grid_holds_the_tissue_and_no_glass(tmp_path, reductions):
    assert corners(made.write_slide(tmp_path / "a.svs", made.striped_slide(), reductions=reductions)) == grid(128, 512)


def test_a_slide_of_nothing_but_tissue_is_kept_whole(tmp_path):
    pixels = made.texture(made.COLOURS["stroma"], 256, 256, np.random.default_rng(0))
    assert corners(made.write_slide(tmp_path / "a.svs", pixels)) == grid(0, 256)


@pytest.mark.parametrize("glass", [(255, 255, 255), (205, 200, 198)])
def test_pale_tissue_is_found_on_any_glass_and_black_padding_is_not(tmp_path, glass):
    pixels = np.full((512, 512, 3), glass, np.uint8)
    pixels[128:256, 128:256] = np.array(glass) * (0.97, 0.9, 0.95)
    pixels[448:] = 0
    assert corners(made.write_slide(tmp_path / "a.svs", pixels)) == grid(128, 256)


def test_bare_glass_is_refused(tmp_path):
    with pytest.raises(histoloop.UnreadableFile, match="No tissue"):
        corners(made.write_slide(tmp_path / "a.svs", np.full((256, 256, 3), made.GLASS, np.uint8)))


@pytest.mark.parametrize("extent", [64, 100, 257, 3000])
@pytest.mark.parametrize("reductions", [(1,), (1, 4)])
def test_a_region_is_resampled_from_exactly_its_rectangle(tmp_path, extent, reductions):
    """Red rises with x and green with y across the region, so a pixel's colour says where it came from."""
    x, y = np.meshgrid(*(np.arange(3200) + 0.5,) * 2, sparse=True)
    ramps = np.broadcast_arrays(20 + 200 * (x - 37) / extent, 20 + 200 * (y - 90) / extent, 0.0)
    pixels = np.rint(np.stack(ramps, axis=2).clip(0, 255)).astype(np.uint8)[
        : extent // 4 * 4 + 200, : extent // 4 * 4 + 200
    ]
    with open_source(made.write_slide(tmp_path / "a.svs", pixels, reductions=reductions)) as source:
        patch = np.asarray(read_scaled(source, Rectangle(37, 90, extent, extent), (64, 64)), float)
    expected = 20 + 200 * (np.arange(64) + 0.5) / 64
    assert np.abs(patch[:, :, 0] - expected[None]).max() < 1.5
    assert np.abs(patch[:, :, 1] - expected[:, None]).max() < 1.5


def test_a_real_slides_pixels_are_openslides(sample_slide):
    with open_source(sample_slide) as source, openslide.OpenSlide(sample_slide) as slide:
        ours = read_scaled(source, Rectangle(1000, 1900, 224, 224), (224, 224))
        assert np.array_equal(ours, slide.read_region((1000, 1900), 0, (224, 224)).convert("RGB"))
        assert source.mpp == (0.499, 0.499)


def test_a_real_slides_tissue_is_found(sample_slide):
    found = corners(sample_slide, 224)
    assert {(1120, 2016), (896, 1120), (1568, 2464)} <= found
    assert not {(0, 1792), (224, 224), (1792, 224)} & found


@pytest.mark.parametrize(
    ("picture", "expected"),
    [
        (Image.new("L", (8, 8), 70), (70, 70, 70)),
        (Image.new("RGB", (8, 8), (200, 0, 0)).quantize(), (200, 0, 0)),
        (Image.new("RGBA", (8, 8), (0, 0, 0, 0)), (255, 255, 255)),
        (Image.fromarray(np.full((8, 8), 70 * 257, np.uint16)), (70, 70, 70)),
    ],
)
def test_plain_pictures_become_rgb(tmp_path, picture, expected):
    picture.save(tmp_path / "a.png")
    with open_source(tmp_path / "a.png") as source:
        assert source.read(0, source.bounds).getpixel((0, 0)) == expected
