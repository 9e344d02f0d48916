"""DICOM whole-slide images, also those that are sparse, split over files, or short of what the standard asks for."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pydicom

from histoloop.errors import UnreadableFile
from histoloop.image_names import is_dicom_head
from histoloop_server.arrays import Pixels
from histoloop_server.features.images.colour import fluorescence
from histoloop_server.features.images.sources.dicom_frames import Frames
from histoloop_server.features.images.sources.dicom_series import pixel_spacing, pyramid
from histoloop_server.features.images.sources.source import believable
from histoloop_server.features.images.sources.tiled import TiledSource

_SEAMS_COMPARED = 64

# pydicom's complaints about values quote them, and they can be a patient's name.
pydicom.config.settings.reading_validation_mode = pydicom.config.IGNORE


class DicomSource(TiledSource):
    @classmethod
    def try_open(cls, path: Path, head: bytes) -> Self | None:
        return cls(path) if is_dicom_head(head) else None

    def __init__(self, path: Path) -> None:
        instances = pyramid(path)
        self._stored = [_Level([Frames(each.path) for each in files]) for files in instances]
        super().__init__(self._stored)
        base = self._stored[0].dataset
        paths = base.get("OpticalPathSequence") or []
        lights = [
            str(code.get("CodeMeaning")) for each in paths for code in each.get("IlluminationTypeCodeSequence", [])
        ]
        if "fluorescence" in " ".join(lights).lower() or (base.SamplesPerPixel == 1 and len(paths) > 1):
            raise fluorescence(
                f"it has {len(paths)} optical paths, lit by {', '.join(sorted(set(lights))) or 'unknown means'}"
            )
        self.files = [each.path for each in instances[0]]
        self.mpp = believable(*pixel_spacing(base))
        self.icc_profile = (paths[0].get("ICCProfile") if paths else None) or base.get("ICCProfile")
        # Levels that are padded to whole tiles are not as many times smaller as their sizes suggest.
        if self.mpp and all(files[0].mpp[0] for files in instances):
            ratios = [files[0].mpp[0] / self.mpp[0] for files in instances]
            self.downsamples = [round(r) if abs(r / round(r) - 1) < 1e-3 else r for r in ratios]
        self.dicom = self._placement(base)

    def _placement(self, base: pydicom.Dataset) -> dict[str, Any]:
        origin = (base.get("TotalPixelMatrixOriginSequence") or [pydicom.Dataset()])[0]
        levels = zip(self._stored, self.downsamples, strict=True)
        return {
            "downsamples": {
                str(each.dataset.SOPInstanceUID): factor for level, factor in levels for each in level.files
            },
            "frame_of_reference": str(base.get("FrameOfReferenceUID", "")),
            "origin_mm": [float(origin.get(f"{axis}OffsetInSlideCoordinateSystem") or 0) for axis in "XY"],
            "orientation": [float(cosine) for cosine in base.get("ImageOrientationSlide") or ()],
            "mpp": pixel_spacing(base),
        }

    def close(self) -> None:
        for level in self._stored:
            for file in level.files:
                file.close()


class _Level:
    """Of several focal planes or optical paths, the first."""

    def __init__(self, files: Sequence[Frames]) -> None:
        self.files, self.dataset = files, files[0].dataset
        self.width, self.height = int(self.dataset.TotalPixelMatrixColumns), int(self.dataset.TotalPixelMatrixRows)
        self.tile_width, self.tile_height = int(self.dataset.Columns), int(self.dataset.Rows)
        self._columns, self._rows = -(-self.width // self.tile_width), -(-self.height // self.tile_height)
        groups = self.dataset.get("PerFrameFunctionalGroupsSequence")
        is_full = self.dataset.get("DimensionOrganizationType") == "TILED_FULL"
        self._is_sparse = not is_full and bool(groups) and "PlanePositionSlideSequence" in groups[0]
        held, needed = sum(file.count for file in files), self._columns * self._rows
        parts = int(self.dataset.get("InConcatenationTotalNumber") or 0)
        if len(files) < parts or (held < needed and not self._is_sparse):
            raise UnreadableFile(
                "Some of its frames are in files that are missing. Put the whole series in one folder."
            )

        self._by_columns = not (is_full or self._is_sparse) and min(self._columns, self._rows) > 1 and self._runs_down()

    def tile(self, column: int, row: int) -> Pixels | None:
        if not self._is_sparse:
            return self._frame(column * self._rows + row if self._by_columns else row * self._columns + column)
        if (column, row) not in self._overlaps:
            return None
        tile = np.full((self.tile_height, self.tile_width, 3), 255, np.uint8)
        for file, index, x, y in self._overlaps[column, row]:
            part = file[index][max(-y, 0) : self.tile_height - y, max(-x, 0) : self.tile_width - x]
            tile[max(y, 0) :, max(x, 0) :][: part.shape[0], : part.shape[1]] = part
        return tile

    def _frame(self, index: int) -> Pixels:
        for file in self.files:
            if index < file.count:
                break
            index -= file.count
        return file[index]

    def _runs_down(self) -> bool:
        """Some converters state no order, and write column by column. The seams between frames show which it is."""
        across, down = 0.0, 0.0
        for index in np.unique(np.linspace(0, self._columns * self._rows - 2, _SEAMS_COMPARED, dtype=int)).tolist():
            first, second = self._frame(index).astype(np.int16), self._frame(index + 1)
            across += np.abs(first[:, -1] - second[:, 0]).mean() if (index + 1) % self._columns else 0
            down += np.abs(first[-1] - second[0]).mean() if (index + 1) % self._rows else 0
        if min(across, down) > 0.7 * max(across, down):
            raise UnreadableFile(
                "It does not say where its frames lie, nor do they show it. Convert it again as TILED_FULL."
            )
        return down < across

    @cached_property
    def _overlaps(self) -> dict[tuple[int, int], list[tuple[Frames, int, int, int]]]:
        """Sparse frames need not lie on the grid. For each tile, the frames that touch it and their offsets in it."""
        placed: dict[tuple[int, int], tuple[Frames, int]] = {}
        for file in self.files:
            for index, group in enumerate(file.dataset.PerFrameFunctionalGroupsSequence):
                at = group.PlanePositionSlideSequence[0]
                corner = at.ColumnPositionInTotalImagePixelMatrix - 1, at.RowPositionInTotalImagePixelMatrix - 1
                placed.setdefault(corner, (file, index))
        overlaps = defaultdict(list)
        for (x, y), frame in placed.items():
            for row in {y // self.tile_height, -(-y // self.tile_height)}:
                for column in {x // self.tile_width, -(-x // self.tile_width)}:
                    overlaps[column, row].append((*frame, x - column * self.tile_width, y - row * self.tile_height))
        return dict(overlaps)
