"""The same pixels written in each format that histoloop reads."""

import imagecodecs
import numpy as np
import pydicom
import tifffile
from PIL import Image
from pydicom import Dataset, encaps, uid

from tests import made

PER_CM = (20_000, 20_000)
ENCODERS = {
    uid.JPEGLSLossless: imagecodecs.jpegls_encode,
    uid.JPEG2000Lossless: lambda tile: imagecodecs.jpeg2k_encode(tile, reversible=True, codecformat="j2k"),
    uid.JPEGBaseline8Bit: lambda tile: imagecodecs.jpeg8_encode(tile, level=98),
}


def reduced(pixels, ratio):
    size = round(pixels.shape[1] / ratio), round(pixels.shape[0] / ratio)
    return np.asarray(Image.fromarray(pixels).resize(size, Image.Resampling.BOX))


def item(**values):
    dataset = Dataset()
    dataset.update(values)
    return [dataset]


def write_dicom(path, pixels, syntax=uid.ExplicitVRLittleEndian, mpp=0.5, corners=None, series="1.2.3", **more):
    """With `corners`, a sparse image that has only the frames at those places."""
    side, (height, width) = 96, pixels.shape[:2]
    padded = np.pad(pixels, [(0, side), (0, side), (0, 0)])
    places = corners or [(x, y) for y in range(0, height, side) for x in range(0, width, side)]
    frames = [np.ascontiguousarray(padded[y : y + side, x : x + side]) for x, y in places]
    (dataset,) = item(
        SOPClassUID=uid.VLWholeSlideMicroscopyImageStorage,
        SOPInstanceUID=uid.generate_uid(entropy_srcs=[series, str(width)]),
        SeriesInstanceUID=series,
        FrameOfReferenceUID="1.2.3.4",
        ImageType=["ORIGINAL", "PRIMARY", "VOLUME", "NONE"],
        DimensionOrganizationType="TILED_SPARSE" if corners else "TILED_FULL",
        PhotometricInterpretation="YBR_FULL_422" if syntax == uid.JPEGBaseline8Bit else "RGB",
        SharedFunctionalGroupsSequence=item(PixelMeasuresSequence=item(PixelSpacing=[mpp / 1000] * 2)),
        TotalPixelMatrixOriginSequence=item(XOffsetInSlideCoordinateSystem=20, YOffsetInSlideCoordinateSystem=40),
        ImageOrientationSlide=[0, -1, 0, -1, 0, 0],
        TotalPixelMatrixColumns=width,
        TotalPixelMatrixRows=height,
        Rows=side,
        Columns=side,
        SamplesPerPixel=3,
        PlanarConfiguration=0,
        NumberOfFrames=len(frames),
        PixelRepresentation=0,
        BitsAllocated=8,
        BitsStored=8,
        HighBit=7,
    )
    dataset.update(more)
    if corners:
        positions = [
            item(ColumnPositionInTotalImagePixelMatrix=x + 1, RowPositionInTotalImagePixelMatrix=y + 1)
            for x, y in corners
        ]
        dataset.PerFrameFunctionalGroupsSequence = [item(PlanePositionSlideSequence=at)[0] for at in positions]
    dataset.file_meta = pydicom.dataset.FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian if syntax == uid.RLELossless else syntax
    if syntax in ENCODERS:
        dataset.PixelData = encaps.encapsulate([*map(ENCODERS[syntax], frames)], has_bot=syntax != uid.JPEGLSLossless)
    else:
        dataset.PixelData = np.stack(frames).tobytes()
    if syntax == uid.RLELossless:
        dataset.compress(syntax, generate_instance_uid=False)
    path.parent.mkdir(exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)
    return path


def write_unordered(folder, pixels):
    """Frames column by column, with nothing to say so."""
    corners = [(x, y) for x in range(0, pixels.shape[1], 96) for y in range(0, pixels.shape[0], 96)]
    dataset = pydicom.dcmread(write_dicom(folder / "a.dcm", pixels, corners=corners))
    del dataset.PerFrameFunctionalGroupsSequence, dataset.DimensionOrganizationType
    dataset.save_as(folder / "a.dcm")
    return folder / "a.dcm"


def write_dicom_series(folder, pixels):
    """Files with no extension, a label among them. Gives a lower level's, which must open the whole slide."""
    write_dicom(folder / "0", np.zeros((900, 900, 3), np.uint8), mpp=20, ImageType=["ORIGINAL", "PRIMARY", "LABEL"])
    write_dicom(folder / "2", pixels)
    return write_dicom(folder / "1", reduced(pixels, 4), mpp=2)


def write_concatenation(folder, pixels):
    whole = pydicom.dcmread(write_dicom(folder / "whole.dcm", pixels))
    (folder / "whole.dcm").unlink()
    content, frame_bytes = whole.PixelData, 96 * 96 * 3
    for number, part in enumerate([content[: 7 * frame_bytes], content[7 * frame_bytes :]], 1):
        whole.update({"ConcatenationUID": "1.9", "InConcatenationNumber": number, "InConcatenationTotalNumber": 2})
        whole.PixelData, whole.NumberOfFrames = part, len(part) // frame_bytes
        whole.save_as(folder / f"{9 - number}.dcm")
    return folder / "7.dcm"


def write_leica(path, pixels, offset=(0, 0), mpp=0.5):
    """A scan that begins `offset` pixels into level 0, which OpenSlide reports as its bounds."""
    height, width = pixels.shape[:2]
    nm = [round(1000 * mpp * n) for n in (width + 2 * offset[0], height + 2 * offset[1], width, height, *offset)]
    description = f"""<?xml version="1.0"?><scn xmlns="http://www.leica-microsystems.com/scn/2010/10/01">
    <collection sizeX="{nm[0] + 500}" sizeY="{nm[1] + 500}"><image><device model="made" version="1"/>
    <pixels sizeX="{width}" sizeY="{height}"><dimension sizeX="{width}" sizeY="{height}" r="0" ifd="0"/></pixels>
    <view sizeX="{nm[2]}" sizeY="{nm[3]}" offsetX="{nm[4]}" offsetY="{nm[5]}"/>
    <scanSettings><objectiveSettings><objective>20</objective></objectiveSettings>
    <illuminationSettings><illuminationSource>brightfield</illuminationSource></illuminationSettings>
    </scanSettings></image></collection></scn>"""
    scale = {"resolution": (1e4 / mpp,) * 2, "resolutionunit": "centimeter"}
    tifffile.imwrite(path, pixels, tile=(128, 128), compression="zlib", description=description, metadata=None, **scale)
    return path


def write_tiff(path, pixels, **settings):
    tifffile.imwrite(
        path, pixels, **{"resolution": PER_CM, "resolutionunit": "centimeter", "metadata": None} | settings
    )
    return path


def write_pyramid(path, pixels, ratios):
    with tifffile.TiffWriter(path) as writer:
        for ratio in ratios:
            scale = {"resolution": PER_CM, "resolutionunit": "centimeter"}
            writer.write(reduced(pixels, ratio), tile=(64, 64), subfiletype=int(ratio > 1), metadata=None, **scale)
    return path


def write_ome(path, pixels, channels=None):
    """With `channels`, red, green and blue are planes of those names. A larger label photograph comes first."""
    described = {"PhysicalSizeX": 500, "PhysicalSizeXUnit": "nm", "PhysicalSizeY": 0.5}
    described |= {"axes": "CYX", "Channel": {"Name": channels}} if channels else {"axes": "YXS"}
    storage = {"tile": (128, 128), "compression": "zlib", "photometric": "minisblack" if channels else "rgb"}
    with tifffile.TiffWriter(path, ome=True) as writer:
        writer.write(np.zeros((900, 900, 3), np.uint8), metadata={"Name": "label image"})
        for level, extra in ((pixels, {"subifds": 1, "metadata": described}), (reduced(pixels, 4), {"subfiletype": 1})):
            writer.write(np.moveaxis(level, 2, 0) if channels else level, **storage, **extra)
    return path


def write_picture(path, pixels, **settings):
    Image.fromarray(pixels).save(path, dpi=(50_800, 50_800), **settings)
    return path


def with_alpha(pixels):
    """Glass is transparent black."""
    opaque = (pixels != 255).any(axis=2, keepdims=True)
    return (np.dstack([pixels, np.full(pixels.shape[:2], 255)]) * opaque).astype(np.uint8)


def scattered(pixels):
    """Frames that lie off the grid, and leave out the glass at the top."""
    return [(x, y) for y in range(50, pixels.shape[0], 96) for x in range(7, pixels.shape[1], 96)]


# Each takes a folder and RGB pixels, and states 0.5 µm per pixel.
WRITERS = {
    "aperio through openslide": lambda at, p: made.write_slide(at / "a.svs", p),
    "aperio jpeg": lambda at, p: made.write_slide(at / "a.svs", p, compression="jpeg"),
    "leica": lambda at, p: write_leica(at / "a.scn", p, (200, 72)),
    "tiff pyramid": lambda at, p: write_pyramid(at / "a.tif", p, (1, 2, 4)),
    "tiff with odd ratios": lambda at, p: write_pyramid(at / "a.tif", p, (1, 1.6, 3.7)),
    "flat tiled tiff": lambda at, p: write_tiff(at / "a.tiff", p, tile=(64, 64), compression="zstd", bigtiff=True),
    "striped tiff": lambda at, p: write_tiff(at / "a.tif", p, rowsperstrip=7, compression="lzw", predictor=True),
    "tiff in one raw strip": lambda at, p: write_tiff(at / "a.TIF", p),
    "planar tiff": lambda at, p: write_tiff(
        at / "a.tif", np.moveaxis(p, 2, 0), photometric="rgb", planarconfig="separate"
    ),
    "16-bit tiff": lambda at, p: write_tiff(at / "a.tif", p.astype(np.uint16) * 257, byteorder=">"),
    "12 bits in 16": lambda at, p: write_tiff(at / "a.tif", p.astype(np.uint16) * 16, tile=(64, 64)),
    "tiff with alpha": lambda at, p: write_tiff(at / "a.tif", with_alpha(p), extrasamples=["unassalpha"]),
    "cmyk tiff": lambda at, p: write_tiff(at / "a.tif", np.dstack([255 - p, 0 * p[..., 0]]), photometric="separated"),
    "ome-tiff": lambda at, p: write_ome(at / "a.ome.tif", p),
    "ome-tiff in planes": lambda at, p: write_ome(at / "a.ome.tif", p[..., ::-1], ["Blue", "Green", "Red"]),
    "png": lambda at, p: write_picture(at / "a.png", p),
    "png with alpha": lambda at, p: write_picture(at / "a.png", with_alpha(p)),
    "jpeg": lambda at, p: write_picture(at / "a.jpg", p, quality=98),
    "dicom": lambda at, p: write_dicom(at / "a.dcm", p),
    "dicom implicit": lambda at, p: write_dicom(at / "a.dcm", p, uid.ImplicitVRLittleEndian),
    "dicom jpeg": lambda at, p: write_dicom(at / "a.dcm", p, uid.JPEGBaseline8Bit),
    "dicom jpeg-ls": lambda at, p: write_dicom(at / "a.dcm", p, uid.JPEGLSLossless),
    "dicom jpeg 2000": lambda at, p: write_dicom(at / "a.dcm", p, uid.JPEG2000Lossless),
    "dicom rle": lambda at, p: write_dicom(at / "a.dcm", p, uid.RLELossless),
    "sparse dicom": lambda at, p: write_dicom(at / "a.dcm", p, corners=scattered(p)),
    "dicom in no stated order": write_unordered,
    "dicom series": write_dicom_series,
    "dicom concatenation": write_concatenation,
}
