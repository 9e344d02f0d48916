"""What a TIFF's pages are: which hold the image, at which levels, and at what scale."""

import re
from collections.abc import Sequence
from xml.etree.ElementTree import Element

from tifffile import RESUNIT, TiffFile, TiffFrame, TiffPage, TiffPageSeries

from histoloop.errors import InvalidInput, UnreadableFile
from histoloop.exchange.documents import parse_xml
from histoloop_server.features.images.colour import fluorescence
from histoloop_server.features.images.sources.source import believable, from_resolution

# One page with every colour, or three with one each.
Planes = Sequence[TiffPage | TiffFrame]

_PHOTOGRAPH = re.compile(r"\b(label|macro|overview|thumbnail|preview)\b", re.IGNORECASE)
_DYES = re.compile(r"dapi|hoechst|fitc|tritc|\bcy[357]|gfp|opal|alexa|texas|\baf ?\d{3}", re.IGNORECASE)
_OME_UNITS_UM = {"µm": 1.0, "μm": 1.0, "um": 1.0, "nm": 1e-3, "mm": 1e3, "cm": 1e4, "m": 1e6}
_TAG_UNITS_UM: dict[int, float] = {
    RESUNIT.INCH: 25_400,
    RESUNIT.CENTIMETER: 1e4,
    RESUNIT.MILLIMETER: 1e3,
    RESUNIT.MICROMETER: 1,
}


def levels(tiff: TiffFile) -> list[Planes]:
    """From the largest down."""
    if tiff.pages.first.description.startswith("Aperio") and tiff.pages.first.is_tiled:
        # Its photographs are striped and its levels tiled, in whatever order they come.
        tiled = [page for page in tiff.pages if page.keyframe and page.keyframe.is_tiled]
        return [[page] for page in sorted(tiled, key=lambda page: -page.size)]
    images = [series for series in tiff.series if not _is_photograph(series)]
    if not images:
        raise UnreadableFile("It holds only a label or overview photograph. Add the slide itself.")
    main = max(images, key=lambda series: series.keyframe.imagewidth * series.keyframe.imagelength)
    _check_brightfield(tiff, main)
    found = {level.keyframe.imagewidth: _planes(level) for level in main.levels}
    for other in images:
        # tifffile takes a page for a level only at a ratio of 2, 3 or 4.
        if other is not main and other.keyframe.is_tiled and _is_reduction(other.keyframe, main.keyframe):
            found |= {level.keyframe.imagewidth: _planes(level) for level in other.levels}
        elif other is not main and not _is_reduction(other.keyframe, main.keyframe) and tiff.is_ome:
            raise UnreadableFile(f"It holds {len(images)} separate images. Export each to a file of its own.")
    return [found[width] for width in sorted(found, reverse=True)]


def mpp(tiff: TiffFile, key: TiffPage) -> tuple[float, float] | None:
    if key.description.startswith("Aperio"):
        stated = re.search(r"\|\s*MPP\s*=\s*([0-9]+[.,]?[0-9]*)", key.description)
        return believable(*[float(stated[1].replace(",", "."))] * 2) if stated else None
    pixels = _ome_pixels(tiff, key)
    if pixels is not None and pixels.get("PhysicalSizeX"):
        axes = ["X", "Y" if pixels.get("PhysicalSizeY") else "X"]
        units = [_OME_UNITS_UM.get(pixels.get(f"PhysicalSize{axis}Unit", "µm"), 0) for axis in axes]
        return believable(*(float(pixels.attrib[f"PhysicalSize{a}"]) * u for a, u in zip(axes, units, strict=True)))
    # ImageJ keeps its unit in the description.
    in_microns = str((tiff.imagej_metadata or {}).get("unit")) in ("micron", "um", "µm", "\\u00B5m")
    return from_resolution(key.resolution, 1 if in_microns else _TAG_UNITS_UM.get(key.resolutionunit, 0))


def _is_photograph(series: TiffPageSeries) -> bool:
    return bool(_PHOTOGRAPH.fullmatch(series.name.lower().removesuffix(" image")))


def _is_reduction(page: TiffPage, of: TiffPage) -> bool:
    alike = page.samplesperpixel == of.samplesperpixel and page.imagewidth < of.imagewidth
    slack = 1 + of.imagelength / of.imagewidth
    fits = abs(page.imagewidth * of.imagelength / of.imagewidth - page.imagelength) <= slack
    return alike and fits and not _PHOTOGRAPH.search(page.description)


def _planes(series: TiffPageSeries) -> Planes:
    """Of a stack, the first focal plane and moment."""
    leading = series.shape[: series.ndim - series.keyframe.ndim]
    pages = [0]
    if series.keyframe.samplesperpixel == 1 and "C" in series.axes[: len(leading)]:
        stride = len(series) // series.shape[series.axes.index("C")]
        for size in leading[: series.axes.index("C")]:
            stride //= size
        pages = [0, stride, 2 * stride]
    found = [series[number] for number in pages]
    if None in found:
        raise UnreadableFile("Some of its colour planes are in other files. Export it as one file.")
    return [page for page in found if page is not None]


def _check_brightfield(tiff: TiffFile, series: TiffPageSeries) -> None:
    key = series.keyframe
    pixels = _ome_pixels(tiff, key)
    for channel in [] if pixels is None else pixels.iterfind("{*}Channel"):
        described = " ".join(channel.attrib.values())
        if _DYES.search(channel.get("Name", "")) or channel.get("Fluor") or "fluorescence" in described.lower():
            raise fluorescence(f"it has the channel {channel.get('Name') or channel.get('Fluor') or 'of a dye'}")
    grey_planes = len(series) if key.samplesperpixel == 1 and series.axes[0] not in "ZT" else 1
    # Converters often store red, green and blue as three channels.
    split_rgb = series.sizes.get("channel") == 3 and not tiff.is_qpi
    channels = series.sizes.get("channel", grey_planes) if key.samplesperpixel == 1 else key.samplesperpixel
    if channels > 4 or (key.samplesperpixel == 1 and channels > 1 and not split_rgb):
        raise fluorescence(f"it has {channels} separate channels")


def _ome_pixels(tiff: TiffFile, key: TiffPage) -> Element | None:
    if not tiff.is_ome:
        return None
    try:
        root = parse_xml(tiff.pages.first.description.encode(), "Its OME metadata")
    except InvalidInput as error:
        raise UnreadableFile(str(error)) from error
    return next((found for found in root.iterfind(".//{*}Pixels") if found.get("SizeX") == str(key.imagewidth)), None)
