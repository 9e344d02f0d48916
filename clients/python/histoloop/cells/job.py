"""The job that finds every nucleus of some images."""

import io
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from histoloop.errors import InvalidInput, NotFound
from histoloop.exchange.extra import needing_files_extra
from histoloop.job import SummarisedJob
from histoloop.names import folded_patient
from histoloop.pictures import Pictures
from histoloop.replacing import replacing
from histoloop.reports import cells as reports
from histoloop.transport import messages
from histoloop.transport.connection import Connection, new_id
from histoloop.transport.uploading import send_sources
from histoloop.v1 import nuclei_pb2 as pb
from histoloop.v1.orchestrator_pb2 import GetProjectRequest
from histoloop.v1.resources_pb2 import OUTCOME_DONE

if TYPE_CHECKING:
    import pyarrow as pa
    from PIL.Image import Image

_CROP_UM = 48
_CROP_PX = 128
_LARGEST_GALLERY = 1000
_MOST_SHOWN = 100


@dataclass(frozen=True)
class Suspect:
    """A nucleus in its surroundings. `suspicion` is 1 for one that is surely abnormal, and 0.5 if surely suspect."""

    source: str
    x: float
    y: float
    label: str
    suspicion: float
    jpeg: bytes = field(repr=False)

    def image(self) -> "Image":
        from PIL import Image

        return Image.open(io.BytesIO(self.jpeg))

    def _repr_jpeg_(self) -> bytes:
        return self.jpeg


class DetectJob(SummarisedJob):
    """Its table has a row per nucleus. `slides` and `cases` have counts, and `cases` a screening model's results."""

    def gallery(self, of: str = "", count: int = 24) -> list[Suspect]:
        """The most suspicious nuclei, worst first, of a patient, of a source, or of all."""
        return next(iter(self.galleries([of], count)))

    def galleries(self, of: list[str], count: int = 24) -> Iterator[list[Suspect]]:
        """As `gallery`, for several, with one reading of the table."""
        import pyarrow.compute as pc

        if not (isinstance(count, int) and 1 <= count <= _LARGEST_GALLERY):
            raise InvalidInput(f"A gallery of {count!r} was asked for. Ask for 1 to {_LARGEST_GALLERY:,} nuclei.")
        slides = self.slides()
        if "abnormal" not in slides.column_names:
            raise InvalidInput(
                "The model's classes have no grades, so none is suspicious. Grade them, and run it again."
            )
        scales = {item.image.id: item.image.mpp for item in self._inputs(OUTCOME_DONE) if item.image}
        # A copy of a slide has no further cells.
        by_source, by_patient = (defaultdict[str, dict[str, str]](dict) for _ in range(2))
        for row in slides.select(["patient", "source", "image"]).to_pylist():
            for group in (by_source[""], by_source[row["source"]], by_patient[folded_patient(row["patient"])]):
                group[row["image"]] = row["image"] + row["source"]
        worst = messages.joined(_worst_of_each(page, count) for page in self.pages())
        project = self._connection.call(
            lambda api: api.GetProject, GetProjectRequest(project=self.status().project)
        ).project
        pictures = Pictures(self._connection, project.name, self.id)
        for name in of:
            if not (own := by_source.get(name) or by_patient.get(folded_patient(name))):
                raise NotFound(f"Job {self.id} read no slide {name!r}, and none of such a patient. See its cases().")
            rows = worst.filter(pc.field("slide").isin([*own.values()])).sort_by([("suspicion", "descending")])
            found = []
            for row in rows.slice(0, count).to_pylist():
                image_id = row.pop("slide").removesuffix(row["source"])
                side = round(_CROP_UM / (scales[image_id] or project.mpp))
                box = round(row["x"] - side / 2), round(row["y"] - side / 2), side, side
                found.append(Suspect(**row, jpeg=pictures.region(image_id, box, (_CROP_PX, _CROP_PX))))
            yield found

    def save_gallery(self, path: messages.PathLike, count: int = 24) -> Path:
        """One HTML page with each patient's counts, result and `gallery`; of many, the 100 most suspicious."""
        cases = [row for row in self.cases().to_pylist() if row["slides"]]
        cases.sort(key=lambda row: [-(row.get(name) or 0) for name in ("score", "abnormal", "suspect")])
        shown = cases[:_MOST_SHOWN]
        page = reports.gallery(shown, list(self.galleries([row["patient"] for row in shown], count)))
        with replacing(Path(path)) as partial:
            partial.write_text(page, "utf-8")
        return Path(path)

    def export(self, path: messages.PathLike, format: str | None = None) -> list[Path]:
        """Write the nuclei, and return what was written.

        Args:
            format: "csv", "parquet" or "coco" for a file; "geojson" (QuPath's), "labelme" or "dicom" for a folder.
        """
        with needing_files_extra():
            from histoloop.exchange.nuclei import export_nuclei

            return export_nuclei(self._results(), Path(path), format)


def detect(
    connection: Connection, project: str, model: str, paths: messages.Paths | None, mpp: float | None
) -> DetectJob:
    with messages.arguments_of("detect"):
        sources = [] if paths is None else messages.sources(paths, mpp)
    request = pb.DetectNucleiRequest(
        request_id=new_id(), project=project, sources=send_sources(connection, project, sources), model=model
    )
    return DetectJob(connection, connection.call(lambda api: api.DetectNuclei, request).job)


def _worst_of_each(page: "pa.Table", count: int) -> "pa.Table":
    """With the column `slide`: the image's id, then its source."""
    import numpy as np
    import pyarrow.compute as pc

    slides = pc.binary_join_element_wise(pc.utf8_slice_codeunits(page["field"], 0, 32), page["source"], "")
    rows = page.select(["source", "x", "y", "label", "suspicion"]).append_column("slide", slides)
    rows = rows.sort_by([("slide", "ascending"), ("suspicion", "descending")])
    numbers = rows["slide"].combine_chunks().dictionary_encode().indices.to_numpy()
    return rows.filter(np.arange(len(rows)) - np.searchsorted(numbers, numbers) < count)
