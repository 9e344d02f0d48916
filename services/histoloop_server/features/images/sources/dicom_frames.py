"""The frames of one DICOM file, each read and decoded on its own."""

import struct
from itertools import pairwise
from pathlib import Path
from typing import Any, BinaryIO

import imagecodecs
import numpy as np
import pydicom
from numpy.typing import NDArray
from pydicom import encaps, uid
from pydicom.pixels.processing import convert_color_space

from histoloop.errors import UnreadableFile
from histoloop_server.arrays import Pixels
from histoloop_server.features.images.colour import as_rgb
from histoloop_server.features.images.sources.tiled import SharedFile

_PIXEL_DATA = b"\xe0\x7f\x10\x00"
_ITEM = b"\xfe\xff\x00\xe0"
_JPEG_XL = ("1.2.840.10008.1.2.4.110", "1.2.840.10008.1.2.4.111", "1.2.840.10008.1.2.4.112")
_NATIVE = (uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian)
_JPEG = (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit)
_KNOWN = (*_NATIVE, *_JPEG, *uid.JPEGLSTransferSyntaxes, *uid.JPEG2000TransferSyntaxes, uid.RLELossless, *_JPEG_XL)


class Frames:
    def __init__(self, path: Path) -> None:
        with path.open("rb") as file:
            self.dataset = dataset = pydicom.dcmread(file, stop_before_pixels=True)
            self._syntax = dataset.file_meta.TransferSyntaxUID
            if self._syntax not in _KNOWN:
                raise UnreadableFile(f"It is stored as {self._syntax.name}. Export it as JPEG, JPEG 2000 or JPEG-LS.")
            self.count = int(dataset.get("NumberOfFrames") or 1)
            self._shape = int(dataset.Rows), int(dataset.Columns), int(dataset.SamplesPerPixel)
            self._dtype = np.dtype(f"<u{dataset.BitsAllocated // 8}")
            self._colours = str(dataset.PhotometricInterpretation)
            self._bits, self._is_planar = int(dataset.BitsStored), bool(dataset.get("PlanarConfiguration"))
            if file.read(8 if self._syntax == uid.ImplicitVRLittleEndian else 12)[:4] != _PIXEL_DATA:
                raise UnreadableFile("It has no pixels. Export it again from the PACS, with its pixel data.")
            size = path.stat().st_size
            frame_bytes = int(np.prod(self._shape)) * self._dtype.itemsize
            native = range(file.tell(), file.tell() + (self.count + 1) * frame_bytes, frame_bytes)
            self._starts = native if self._syntax in _NATIVE else [*self._encapsulated(file), size]
        if len(self._starts) != self.count + 1 or self._starts[-1] > size or self._starts[-2] >= size:
            raise UnreadableFile(f"It does not hold the {self.count:,} frames that it lists. Copy it again.")
        self._file = SharedFile(path)

    def __getitem__(self, index: int) -> Pixels:
        content = self._file.read(self._starts[index], self._starts[index + 1] - self._starts[index])
        samples = self._decoded(content if self._syntax in _NATIVE else _fragments(content)).reshape(self._shape)
        # JPEG and JPEG 2000 decoders convert the colours themselves.
        if self._colours == "YBR_FULL" and self._syntax not in _JPEG:
            samples = convert_color_space(samples, "YBR_FULL", "RGB")
        rgb = as_rgb(samples, self._bits)
        return 255 - rgb if self._colours == "MONOCHROME1" else rgb

    def close(self) -> None:
        self._file.close()

    def _encapsulated(self, file: BinaryIO) -> list[int]:
        offsets = encaps.parse_basic_offsets(file)
        if "ExtendedOffsetTable" in self.dataset:
            offsets = np.frombuffer(self.dataset.ExtendedOffsetTable, "<u8").tolist()
        if len(offsets) == self.count and all(a < b for a, b in pairwise(offsets)):
            return [file.tell() + offset for offset in offsets]
        fragments = encaps.parse_fragments(file)[1]
        return fragments[:1] if self.count == 1 else fragments

    def _decoded(self, content: bytes) -> NDArray[Any]:
        if self._syntax in _JPEG:
            return imagecodecs.jpeg8_decode(content, **self._jpeg_colours(content))
        if self._syntax in uid.JPEGLSTransferSyntaxes:
            decoded = imagecodecs.jpegls_decode(content)
            return decoded if decoded.shape[:2] == self._shape[:2] else np.moveaxis(decoded, 0, -1)
        if self._syntax in uid.JPEG2000TransferSyntaxes:
            return imagecodecs.jpeg2k_decode(content)
        if self._syntax in _JPEG_XL:
            return imagecodecs.jpegxl_decode(content)
        is_rle = self._syntax == uid.RLELossless
        flat = np.frombuffer(imagecodecs.dicomrle_decode(content, self._dtype) if is_rle else content, self._dtype)
        return flat.reshape(self._shape[2], -1).T if is_rle or self._is_planar else flat

    def _jpeg_colours(self, content: bytes) -> dict[str, Any]:
        # A stream with no marker of its own would be taken for YCbCr. One with a JFIF marker is YCbCr, though some
        # converters call it RGB.
        is_rgb = self._colours == "RGB" and b"JFIF" not in content[:24] and b"Adobe" not in content[:1024]
        return {"colorspace": "RGB", "outcolorspace": "RGB"} if is_rgb else {}


def _fragments(content: bytes) -> bytes:
    """Joins the items that a frame is stored in."""
    pieces, position = [], 0
    while content[position : position + 4] == _ITEM:
        (length,) = struct.unpack_from("<I", content, position + 4)
        position += 8 + length
        if position > len(content):
            raise EOFError("it ends before its last pixels")
        pieces.append(content[position - length : position])
    return b"".join(pieces)
