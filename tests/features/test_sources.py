"""One contract for every slide source, then what is particular to each."""

import struct
from concurrent.futures import ThreadPoolExecutor

import imagecodecs
import numpy as np
import openslide
import pytest
import tifffile
from PIL import Image, ImageCms

import histoloop
from histoloop_server.features.images import files, grid
from histoloop_server.features.images.resampling import read_patch, read_scaled, read_tile
from histoloop_server.features.images.sources import SOURCES, open_source, picture
from histoloop_server.features.images.sources.source import Rectangle
from tests import made, made_formats
from tests.made_formats import WRITERS, item, write_dicom, write_ome, write_tiff

WIDTH, HEIGHT = 520, 392


def drawn():
    """White glass round a block of tissue in which red rises with x and green with y."""
    y, x = np.indices((HEIGHT, WIDTH))
    pixels = np.stack([60 + x * 0.33, 20 + y * 0.33, 200 + 0 * x], axis=2).astype(np.uint8)
    pixels[(x < 64) | (x >= 448) | (y < 64) | (y >= 320)] = 255
    return pixels


def error(actual, expected):
    return np.abs(np.asarray(actual, float) - expected).mean()


def whole(path):
    with open_source(path) as source:
        return np.asarray(source.read(0, source.bounds))


@pytest.fixture(scope="module", params=WRITERS)
def path(request, tmp_path_factory):
    return WRITERS[request.param](tmp_path_factory.mktemp("format"), drawn())


class TestEverySource:
    @pytest.fixture
    def source(self, path):
        with open_source(path) as source:
            yield source

    @pytest.fixture
    def slack(self, request):
        return 1.5 if "jpeg" in request.node.callspec.id and "-ls" not in request.node.callspec.id else 0

    def test_has_the_images_size_and_scale(self, source):
        assert source.bounds[2:] == (WIDTH, HEIGHT)
        assert source.mpp == pytest.approx((0.5, 0.5), rel=1e-4)

    def test_gives_its_pixels(self, source, slack):
        x, y = source.bounds[:2]
        assert error(source.read(0, source.bounds), drawn()) <= slack
        assert error(source.read(0, Rectangle(x + 95, y + 127, 130, 67)), drawn()[127:194, 95:225]) <= slack

    def test_is_white_beyond_its_edges(self, source, slack):
        x, y = source.bounds[:2]
        for region in (Rectangle(x + WIDTH - 9, y + HEIGHT - 9, 200, 200), Rectangle(5000, 0, 9, 9)):
            assert error(source.read(0, region), 255) <= slack

    @pytest.mark.parametrize("side", [128, 64, 48])
    def test_shows_the_same_place_at_every_scale(self, source, slack, side):
        x, y = source.bounds[:2]
        expected = Image.fromarray(drawn()[70:262, 100:292]).resize((side, side), Image.Resampling.BILINEAR)
        assert (
            error(read_scaled(source, Rectangle(x + 100, y + 70, 192, 192), (side, side)), np.asarray(expected))
            < 0.7 + slack
        )

    def test_has_a_grid_over_its_tissue_and_an_overview_of_itself(self, source):
        rectangles, overview = grid.plan(source, 64, 64)
        corners = {tuple(corner) for corner in rectangles[:, :2] - source.bounds[:2]}
        assert corners == {(x, y) for x in range(64, 448, 64) for y in range(64, 320, 64)}
        assert overview.width / overview.height == pytest.approx(source.width / source.height, rel=0.01)
        assert overview.convert("L").getextrema()[0] > 40

    def test_may_be_read_by_many_threads(self, source):
        regions = [Rectangle(source.bounds.x + 9 * n, source.bounds.y + 7 * n, 99, 99) for n in range(40)]
        with ThreadPoolExecutor(8) as threads:
            together = list(threads.map(lambda region: source.read(0, region).tobytes(), regions))
        assert together == [source.read(0, region).tobytes() for region in regions]

    def test_is_refused_when_cut_short(self, path, tmp_path):
        content = path.read_bytes()
        (cut := tmp_path / path.name).write_bytes(content[: len(content) // 2])
        with pytest.raises(histoloop.UnreadableFile, match=r"again|whole series"):
            whole(cut)


def test_the_contract_covers_every_source(tmp_path_factory):
    kinds = {type(open_source(write(tmp_path_factory.mktemp("kind"), drawn()))) for write in WRITERS.values()}
    assert kinds == set(SOURCES)


@pytest.mark.parametrize("name", ["tiff pyramid", "tiff with odd ratios", "ome-tiff", "dicom series", "aperio jpeg"])
def test_a_pyramids_levels_are_found(tmp_path, name):
    assert open_source(WRITERS[name](tmp_path, drawn())).downsamples[-1] == pytest.approx(4, abs=0.35)


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "L", "P"])
def test_a_picture_too_large_to_hold_reads_as_a_small_one_does(tmp_path, monkeypatch, mode):
    Image.fromarray(made_formats.with_alpha(drawn())).convert(mode).save(tmp_path / "a.png")
    held = whole(tmp_path / "a.png")
    monkeypatch.setattr(picture, "_MOST_HELD_PIXELS", 1000)
    assert error(whole(tmp_path / "a.png"), held) == 0


def test_grey_and_palette_tiffs(tmp_path):
    grey, palette = drawn()[..., 0], (np.arange(768).reshape(256, 3).T % 256 * 257).astype(np.uint16)
    assert error(whole(write_tiff(tmp_path / "a.tif", grey)), grey[..., None]) == 0
    assert error(whole(write_tiff(tmp_path / "b.tif", 255 - grey, photometric="miniswhite")), grey[..., None]) == 0
    assert error(whole(write_tiff(tmp_path / "c.tif", grey, colormap=palette)), palette.T[grey] >> 8) == 0


def test_a_16_bit_colour_png(tmp_path):
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(drawn().astype(np.uint16) * 257))
    assert error(whole(tmp_path / "a.png"), drawn()) == 0


@pytest.mark.parametrize(
    "settings", [{"resolution": (dpi, dpi), "resolutionunit": "inch"} for dpi in (1, 72, 300, 1200)]
)
def test_a_printers_resolution_is_no_scale(tmp_path, settings):
    assert open_source(write_tiff(tmp_path / "a.tif", drawn(), **settings)).mpp is None


@pytest.mark.parametrize("mpp", [0.0001, 1000])
def test_an_absurd_scale_is_no_scale(tmp_path, mpp):
    assert open_source(made.write_slide(tmp_path / "a.svs", drawn(), mpp)).mpp is None
    assert open_source(write_dicom(tmp_path / "a.dcm", drawn(), mpp=mpp)).mpp is None


def test_black_padding_becomes_glass(tmp_path):
    pixels = drawn()
    pixels[:, 300:] = 0
    with open_source(made.write_slide(tmp_path / "a.svs", pixels)) as source:
        patch = np.asarray(read_patch(source, Rectangle(268, 100, 64, 64), 64))
    assert error(patch[:, :31], pixels[100:164, 268:299]) == 0
    assert patch[:, 32:].min() == 255


@pytest.mark.parametrize("name", ["tif", "png", "dcm"])
def test_an_icc_profile_is_applied(tmp_path, name):
    # sRGB with its red and blue primaries exchanged.
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    profile = srgb.replace(b"rXYZ", b"temp").replace(b"bXYZ", b"rXYZ").replace(b"temp", b"bXYZ")
    path = {
        "tif": lambda: write_tiff(tmp_path / "a.tif", drawn(), iccprofile=profile),
        "png": lambda: made_formats.write_picture(tmp_path / "a.png", drawn(), icc_profile=profile),
        "dcm": lambda: write_dicom(tmp_path / "a.dcm", drawn(), OpticalPathSequence=item(ICCProfile=profile)),
    }[name]()
    with open_source(path) as source:
        assert error(read_patch(source, Rectangle(64, 64, 64, 64), 64), drawn()[64:128, 64:128, ::-1]) < 1
        assert error(read_tile(source), drawn()[..., ::-1]) < 1


def glowing():
    pixels = np.random.default_rng(0).integers(0, 12, (HEIGHT, WIDTH, 3), np.uint8)
    pixels[np.indices((HEIGHT, WIDTH)).sum(axis=0) % 50 < 9] = (10, 20, 220)
    return pixels


@pytest.mark.parametrize(
    "write",
    [
        lambda at: write_ome(at / "a.ome.tif", drawn(), ["DAPI", "CD8", "CK"]),
        lambda at: write_tiff(at / "a.tif", np.zeros((5, 64, 64), np.uint16), photometric="minisblack"),
        lambda at: write_tiff(at / "a.tif", np.zeros((64, 64), np.float32)),
        lambda at: write_tiff(at / "a.tif", glowing()),
        lambda at: write_dicom(
            at / "a.dcm",
            drawn(),
            OpticalPathSequence=item(IlluminationTypeCodeSequence=item(CodeMeaning="Epifluorescence illumination")),
        ),
    ],
)
@pytest.mark.parametrize("read", [read_tile, lambda source: grid.plan(source, 32, 32)])
def test_fluorescence_is_refused(tmp_path, write, read):
    with pytest.raises(histoloop.UnreadableFile, match="fluorescence"):
        read(open_source(write(tmp_path)))


def test_a_photograph_is_never_taken_for_the_slide(tmp_path):
    label = write_dicom(tmp_path / "label.dcm", drawn(), ImageType=["ORIGINAL", "PRIMARY", "LABEL"])
    Image.fromarray(drawn()).save(tmp_path / "a.mrxs", "JPEG")
    for path, message in ((label, "label or overview photograph"), (tmp_path / "a.mrxs", "folder a, which is missing")):
        with pytest.raises(histoloop.UnreadableFile, match=message):
            open_source(path)


def test_any_file_of_a_series_is_the_same_slide_and_a_shared_uid_is_not(tmp_path):
    made_formats.write_dicom_series(tmp_path / "a", drawn())
    assert len({files.probe(path) for path in (tmp_path / "a").iterdir()}) == 1
    twins = [write_dicom(tmp_path / "b" / f"{n}.dcm", drawn() // n) for n in (1, 2)]
    assert len({files.probe(path).id for path in twins}) == 2
    assert error(whole(twins[1]), drawn() // 2) == 0


def test_sizes_past_the_limits_are_refused_from_the_header(tmp_path):
    content = bytearray(write_tiff(tmp_path / "a.tif", drawn(), tile=(64, 64)).read_bytes())
    with tifffile.TiffFile(tmp_path / "a.tif") as tiff:
        struct.pack_into("<I", content, tiff.pages.first.tags["ImageWidth"].valueoffset, 2_000_000)
    (tmp_path / "a.tif").write_bytes(content)
    with pytest.raises(histoloop.UnreadableFile, match="limit is 1,000,000 a side"):
        open_source(tmp_path / "a.tif")
    size = {"TotalPixelMatrixColumns": 900_000, "TotalPixelMatrixRows": 900_000}
    with pytest.raises(histoloop.UnreadableFile, match="limit is 20,000,000"):
        grid.plan(open_source(write_dicom(tmp_path / "a.dcm", drawn(), corners=[(0, 0)], **size)), 32, 32)


@pytest.mark.parametrize(
    "name", ["cmu-1-small-region.svs", "sm_image.dcm", "multi_frame_jpeg_camelyon_challenge_image.dcm"]
)
def test_real_slides_read_as_openslide_reads_them(public_data, tmp_path, name):
    (path := tmp_path / name).symlink_to(public_data / "slides" / name)
    with openslide.OpenSlide(path) as slide:
        assert error(whole(path), np.asarray(slide.read_region((0, 0), 0, slide.dimensions).convert("RGB"))) == 0


def test_real_dicom_that_openslide_refuses(public_data):
    slides = public_data / "slides"
    assert error(whole(slides / "sm_image_jpegls.dcm"), whole(slides / "sm_image.dcm")) == 0
    pixels = whole(slides / "small_dicom.dcm")
    assert pixels.shape == (2638, 3236, 3)
    assert np.median(pixels[:200, :200]) > 220
    # Its frames run column by column. In any other order the seams between them would show.
    assert error(pixels[:, 499:3000:500], pixels[:, 500:3001:500]) < 1.5 * error(
        pixels[:, 498:3000:500], pixels[:, 499:3000:500]
    )


def test_fat_is_tissue_and_real_glass_is_not(public_data, tmp_path):
    def mosaic(name):
        tiles = [np.asarray(Image.open(file)) for file in sorted((public_data / "kather2016" / name).iterdir())[:144]]
        return np.vstack([np.hstack(tiles[row : row + 12]) for row in range(0, 144, 12)])

    pixels = np.hstack([mosaic("07_ADIPOSE"), mosaic("08_EMPTY")])
    rectangles, _ = grid.plan(open_source(made.write_slide(tmp_path / "a.svs", pixels)), 225, 225)
    assert (rectangles[:, 0] < 1800).sum() >= 0.95 * 64
    assert (rectangles[:, 0] >= 1800).sum() <= 0.15 * 64


@pytest.mark.parametrize("ome", [True, False])
def test_an_unnamed_photograph_of_the_right_proportions_is_no_level(tmp_path, ome):
    with tifffile.TiffWriter(tmp_path / "a.tif", ome=ome) as writer:
        for pixels in (drawn(), np.full((HEIGHT // 4, WIDTH // 4, 3), 200, np.uint8)):
            writer.write(pixels, tile=(64, 64), metadata={} if ome else None)
    assert list(open_source(tmp_path / "a.tif").downsamples) == [1]


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif"])
@pytest.mark.parametrize(("orientation", "quarters"), [(3, 2), (6, 1)])
def test_a_picture_that_is_stored_turned_is_read_upright(tmp_path, name, orientation, quarters):
    exif = Image.Exif()
    exif[274] = orientation
    Image.fromarray(np.rot90(drawn(), quarters)).save(tmp_path / name, exif=exif)
    assert error(whole(tmp_path / name), drawn()) < 2


def test_a_hot_pixel_does_not_darken_twelve_bits(tmp_path):
    samples = drawn().astype(np.uint16) * 16
    samples[0, 0] = 65_535
    assert error(whole(write_tiff(tmp_path / "a.tif", samples)), drawn()) == 0


def test_real_fluorescence_is_refused_whatever_it_is_saved_as(public_data, tmp_path):
    planes = np.moveaxis(tifffile.imread(public_data / "slides/small_vectra.qptiff")[:3], 0, 2)
    for path in (
        write_ome(tmp_path / "a.ome.tif", planes, ["DNA1", "CD3", "PanCK"]),
        write_tiff(tmp_path / "b.tif", planes[..., 0]),
    ):
        with pytest.raises(histoloop.UnreadableFile, match="fluorescence"):
            grid.plan(open_source(path), 64, 64)
