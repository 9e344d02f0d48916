"""From a finished detection to what is reported."""

from collections.abc import Iterable
from datetime import date

import numpy as np
import pyarrow as pa

from histoloop.cells.counts import CLASSES, OLDEST_YEARS
from histoloop.cells.job import DetectJob
from histoloop.cells.model import CellModel
from histoloop.cells.patient_model import PatientModel
from histoloop.errors import JobFailed
from histoloop_server.hospital.records import Counts, Screening

GALLERY_CELLS = 24
# An outline takes some thirty times a point's room, and a result is stored and sent in one piece.
MOST_OUTLINES = 50_000


def counts(job: DetectJob, model: CellModel, age_years: int | None) -> Counts:
    if not (rows := job.slides().to_pylist()):
        raise JobFailed(" ".join(item.message for item in job.failures()) or "Its job read no slide.")
    row, patients = rows[0], model.patients
    by_class = {name: row[f"n_{name}"] for name in model.classes}
    gallery = job.gallery(count=GALLERY_CELLS) if model.grades and any(by_class.values()) else []
    screening = _screening(patients, {grade: row[grade] for grade in CLASSES}, age_years) if patients else None
    return Counts(by_class, screening, gallery)


def age_of(birth_date: str, scanned_at: str) -> int | None:
    """In whole years on the day of the scan, or today if it has none. Both begin with YYYYMMDD."""
    if (born := _day(birth_date)) is None:
        return None
    day = _day(scanned_at) or date.today()
    years = day.year - born.year - ((day.month, day.day) < (born.month, born.day))
    return years if 0 <= years <= OLDEST_YEARS else None


def nuclei(pages: Iterable[pa.Table], most_outlines: int = MOST_OUTLINES) -> pa.Table | None:
    """All of a job's, but only the most suspicious keep their outlines. None if there are none."""
    outlined: list[pa.Table] = []
    points: list[pa.Table] = []
    for page in filter(len, pages):
        both = pa.concat_tables([*outlined, page.drop_columns(["source", "model", "model_id", "field"])])
        order = np.argsort(-both["suspicion"].to_numpy(), kind="stable")
        outlined, rest = [both.take(order[:most_outlines])], both.take(order[most_outlines:])
        none = pa.array([[]] * len(rest), rest["outline"].type)
        points.append(rest.set_column(rest.column_names.index("outline"), rest.field("outline"), none))
    return pa.concat_tables(outlined + points) if outlined else None


def _screening(model: PatientModel, by_grade: dict[str, int], age_years: int | None) -> Screening:
    columns = {"patient": ["-"], "age": pa.array([age_years], pa.float64())}
    (row,) = model.screen(pa.table(columns | {grade: [count] for grade, count in by_grade.items()})).to_pylist()
    return Screening(row["result"], row["score"], model.threshold, age_years, row["cells"], max(model.least_cells, 1))


def _day(text: str) -> date | None:
    try:
        return date.fromisoformat(text[:8])
    except ValueError:
        return None
