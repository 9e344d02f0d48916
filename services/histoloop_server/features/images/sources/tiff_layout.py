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

_LARGEST_PHOTOGRAPH_PIXELS = 4_000_000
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
    """From the largest down. Unless `vouches_for` them, the smaller ones may yet be pictures of something else."""
    if _is_aperio(tiff):
        # Its photographs are striped and its levels tiled, in whatever order they come.
        tiled = [page for page in tiff.pages if page.keyframe and page.keyframe.is_tiled]
        return [[page] for page in sorted(tiled, key=lambda page: -page.size)]
    main = max(tiff.series, key=lambda series: (not _PHOTOGRAPH.search(series.name), _pixels(series.keyframe)))
    if _PHOTOGRAPH.fullmatch(main.name.lower().removesuffix(" image")):
        raise UnreadableFile("It holds only a label or overview photograph. Add the slide itself.")
    _check_brightfield(tiff, main)
    found = {level.keyframe.imagewidth: _planes(tiff, main.keyframe, level) for level in main.levels}
    for other in (series for series in tiff.series if series is not main and not _PHOTOGRAPH.search(series.name)):
        # tifffile takes a page for a level only at a ratio of 2, 3 or 4.
        if not _is_reduction(other.keyframe, main.keyframe):
            check_not_a_scan(tiff, other.keyframe)
        elif other.keyframe.is_tiled:
            found = {level.keyframe.imagewidth: _planes(tiff, main.keyframe, level) for level in other.levels} | found
    return [found[width] for width in sorted(found, reverse=True)]


def vouches_for(tiff: TiffFile, level: TiffPage) -> bool:
    return level.is_subifd or _is_aperio(tiff)


def check_not_a_scan(tiff: TiffFile, other: TiffPage) -> None:
    """A further picture in the file is passed over if it is small enough to be a photograph of the slide."""
    largest = max(_pixels(series.keyframe) for series in tiff.series)
    if tiff.is_ome and _pixels(other) > min(_LARGEST_PHOTOGRAPH_PIXELS, largest / 2):
        raise UnreadableFile("It holds several separate images. Export each to a file of its own.")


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


def _is_aperio(tiff: TiffFile) -> bool:
    return tiff.pages.first.description.startswith("Aperio") and tiff.pages.first.is_tiled


def _pixels(page: TiffPage) -> int:
    return page.imagewidth * page.imagelength


def _is_reduction(page: TiffPage, of: TiffPage) -> bool:
    alike = page.samplesperpixel == of.samplesperpixel and page.imagewidth < of.imagewidth
    slack = 1 + of.imagelength / of.imagewidth
    fits = abs(page.imagewidth * of.imagelength / of.imagewidth - page.imagelength) <= slack
    return alike and fits and not _PHOTOGRAPH.search(page.description)


def _planes(tiff: TiffFile, main: TiffPage, series: TiffPageSeries) -> Planes:
    """Of a stack, the first focal plane and moment."""
    leading = series.shape[: series.ndim - series.keyframe.ndim]
    pages = [0]
    if series.keyframe.samplesperpixel == 1 and "C" in series.axes[: len(leading)]:
        stride = len(series) // series.shape[series.axes.index("C")]
        for size in leading[: series.axes.index("C")]:
            stride //= size
        initials = [channel.get("Name", "")[:1].lower() for channel in _ome_channels(tiff, main)]
        order = [initials.index(initial) for initial in "rgb"] if sorted(initials) == sorted("rgb") else [0, 1, 2]
        pages = [stride * channel for channel in order]
    found = [series[number] for number in pages]
    if None in found:
        raise UnreadableFile("Some of its colour planes are in other files. Export it as one file.")
    return [page for page in found if page is not None]


def _check_brightfield(tiff: TiffFile, series: TiffPageSeries) -> None:
    key = series.keyframe
    for channel in _ome_channels(tiff, key):
        described = " ".join(channel.attrib.values())
        if _DYES.search(channel.get("Name", "")) or channel.get("Fluor") or "fluorescence" in described.lower():
            raise fluorescence(f"it has the channel {channel.get('Name') or channel.get('Fluor') or 'of a dye'}")
    grey_planes = len(series) if key.samplesperpixel == 1 and series.axes[0] not in "ZT" else 1
    # Converters often store red, green and blue as three channels.
    split_rgb = series.sizes.get("channel") == 3 and not tiff.is_qpi
    channels = series.sizes.get("channel", grey_planes) if key.samplesperpixel == 1 else key.samplesperpixel
    if channels > 4 or (key.samplesperpixel == 1 and channels > 1 and not split_rgb):
        raise fluorescence(f"it has {channels} separate channels")


def _ome_channels(tiff: TiffFile, key: TiffPage) -> list[Element]:
    pixels = _ome_pixels(tiff, key)
    return [] if pixels is None else pixels.findall("{*}Channel")


def _ome_pixels(tiff: TiffFile, key: TiffPage) -> Element | None:
    if not tiff.is_ome:
        return None
    try:
        root = parse_xml(tiff.pages.first.description.encode(), "Its OME metadata")
    except InvalidInput as error:
        raise UnreadableFile(str(error)) from error
    return next((found for found in root.iterfind(".//{*}Pixels") if found.get("SizeX") == str(key.imagewidth)), None)
