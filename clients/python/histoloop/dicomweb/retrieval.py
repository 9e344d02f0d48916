"""Fetches a slide's files, or rebuilds them from its metadata and frames. A slide always gives the same bytes."""

import re
import struct
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset
from pydicom.encaps import itemize_frame

from histoloop.dicomweb.calling import Caller, Declined
from histoloop.errors import Outage, Unavailable, UnreadableFile
from histoloop.image_names import DICOM_PHOTOGRAPHS

_BATCH = 256
_AT_ONCE = 4
_RAW = "application/octet-stream"
_ICC_PROFILE = "00282000"
_MEDIA_TYPES = {
    "image/jpeg": uid.JPEGBaseline8Bit,
    "image/jp2": uid.JPEG2000,
    "image/jls": uid.JPEGLSLossless,
    "image/dicom-rle": uid.RLELossless,
}
_PIXEL_DATA = b"\xe0\x7f\x10\x00OB\0\0"
_UNDEFINED = 0xFFFFFFFF
_END = b"\xfe\xff\xdd\xe0\0\0\0\0"


def headers(caller: Caller, route: str, with_profile: bool = False) -> list[Dataset]:
    def bulk(tag: str, vr: str, uri: str) -> Any:
        # Behind a proxy a server misnames itself, so only the path is followed.
        if tag != _ICC_PROFILE or not with_profile:
            return None
        own = uri[uri.index("studies/") :] if "studies/" in uri else uri.removeprefix(caller.url).lstrip("/")
        return caller.parts(own, _RAW)[0][1]

    try:
        found = [Dataset.from_json(each, bulk) for each in caller.json(f"{route}/metadata")]
    except (ValueError, KeyError, TypeError, IndexError) as error:
        raise UnreadableFile(f"{caller.url} gave metadata that is not DICOM JSON. Check the PACS.") from error
    for header in found:
        for tag in [tag for tag in header.keys() if tag.group in (0x0002, 0x7FE0)]:  # noqa: SIM118
            del header[tag]
        header.SpecificCharacterSet = "ISO_IR 192"
        header.file_meta = FileMetaDataset()
        header.file_meta.TransferSyntaxUID = header.get("AvailableTransferSyntaxUID") or uid.ExplicitVRLittleEndian
    return found


def levels_of(instances: list[Dataset]) -> list[Dataset]:
    """From the largest down."""
    volumes = [
        each
        for each in instances
        if each.get("TotalPixelMatrixColumns") and DICOM_PHOTOGRAPHS.isdisjoint(each.get("ImageType") or ())
    ]
    return sorted(
        volumes,
        key=lambda each: (-each.TotalPixelMatrixColumns, each.get("InConcatenationNumber") or 0, each.SOPInstanceUID),
    )


def save(caller: Caller, route: str, folder: Path) -> Path:
    if not (levels := levels_of(headers(caller, route))):
        raise UnreadableFile(f"{caller.url}/{route} has no whole-slide image. Name a series of modality SM.")
    name = re.sub(r"[^\w .+-]|^\.", "_", str(levels[0].get("ContainerIdentifier") or levels[0].SeriesInstanceUID))[:100]
    folder.mkdir(parents=True, exist_ok=True)
    for number, header in enumerate(levels):
        path = folder / (f"{name}~{number}.dcm" if number else f"{name}.dcm")
        instance = f"{route}/instances/{quote(header.SOPInstanceUID, '')}"
        # Frames come second, as some servers read the whole file again for each batch.
        try:
            caller.download(instance, path)
        except Outage:
            raise
        except (Declined, Unavailable):
            _write(caller, f"{instance}/frames", headers(caller, instance, with_profile=True)[0], path)
    return folder / f"{name}.dcm"


def _write(caller: Caller, route: str, header: Dataset, path: Path) -> None:
    form, syntax = _agreed_form(caller, route, header)
    count, frame_bytes = int(header.get("NumberOfFrames") or 1), _frame_bytes(header)
    header.file_meta.TransferSyntaxUID = syntax
    if not syntax.is_encapsulated:
        if count * frame_bytes >= _UNDEFINED:
            raise UnreadableFile(f"{caller.url} gives only uncompressed frames, over 4 GiB. Allow it compressed ones.")
        # Decoding has undone those.
        if header.PhotometricInterpretation in ("YBR_FULL_422", "YBR_ICT", "YBR_RCT"):
            header.PhotometricInterpretation = "RGB"
    with path.open("wb") as file:
        header.save_as(file, enforce_file_format=True)
        frames = _frames(caller, route, form, count)
        if syntax.is_encapsulated:
            file.write(_PIXEL_DATA + struct.pack("<I", _UNDEFINED) + b"\xfe\xff\x00\xe0\0\0\0\0")
            file.writelines(item for frame in frames for item in itemize_frame(frame))
            file.write(_END)
        else:
            padding = bytes(count * frame_bytes % 2)
            file.write(_PIXEL_DATA + struct.pack("<I", count * frame_bytes + len(padding)))
            file.writelines(frame[:frame_bytes] for frame in frames)
            file.write(padding)


def _agreed_form(caller: Caller, route: str, header: Dataset) -> tuple[tuple[str, str], uid.UID]:
    """What to ask for, and the syntax that it comes in. Lossy JPEG is asked for only if the slide is that already."""
    is_jpeg = header.get("LossyImageCompressionMethod") == "ISO_10918_1" and header.get("LossyImageCompression") == "01"
    forms = [
        (_RAW, "*"),
        *[("image/jpeg", uid.JPEGBaseline8Bit)] * is_jpeg,
        (_RAW, uid.ExplicitVRLittleEndian),
        (_RAW, ""),
    ]
    for form in forms:
        with suppress(Declined):
            for content_type, frame in caller.parts(f"{route}/1", *form):
                stated = re.search(r'transfer-syntax="?([\d.]+)', content_type)
                syntax = uid.UID(stated[1]) if stated else _MEDIA_TYPES.get(content_type.partition(";")[0])
                if syntax and syntax.is_transfer_syntax and syntax.is_encapsulated:
                    return form, syntax
                if len(frame) - _frame_bytes(header) in (0, 1):
                    return form, uid.ExplicitVRLittleEndian
    raise UnreadableFile(f"{caller.url} gives the frames neither as stored nor uncompressed. Export the files instead.")


def _frames(caller: Caller, route: str, form: tuple[str, str], count: int) -> Iterator[bytes]:
    def fetch(first: int) -> list[bytes]:
        numbers = range(first, min(first + _BATCH, count + 1))
        if len(parts := caller.parts(f"{route}/{','.join(map(str, numbers))}", *form)) != len(numbers):
            raise UnreadableFile(f"{caller.url} gave {len(parts)} frames for {len(numbers)}. Check the slide there.")
        return [frame for _, frame in parts]

    firsts = range(1, count + 1, _BATCH)
    with ThreadPoolExecutor(_AT_ONCE) as threads:
        for start in range(0, len(firsts), _AT_ONCE):
            for batch in threads.map(fetch, firsts[start : start + _AT_ONCE]):
                yield from batch


def _frame_bytes(header: Dataset) -> int:
    return int(header.Rows * header.Columns * header.SamplesPerPixel * header.BitsAllocated // 8)
