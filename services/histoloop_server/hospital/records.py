"""What passes between the protocols and the routes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from histoloop.cells.job import Suspect
from histoloop.errors import Error

UNCALLED = -1
Action = Literal["new", "change", "status"]


class Refused(Error):
    """The other system understood, and said no. Sending the same again will not help."""


@dataclass(frozen=True)
class Order:
    """For one slide, with plain text in every field. A cancellation may name only its order's number.

    Attributes:
        number: With `number_issuer`, the placer's.
        birth_date: As YYYYMMDD, or empty.
        test: With `test_name` and `test_system`, the code of what was ordered.
    """

    number: str
    slide: str
    patient: str
    is_cancelled: bool = False
    number_issuer: str = ""
    slide_issuer: str = ""
    block: str = ""
    accession: str = ""
    patient_issuer: str = ""
    family_name: str = ""
    given_name: str = ""
    birth_date: str = ""
    sex: str = ""
    test: str = ""
    test_name: str = ""
    test_system: str = ""
    stain: str = ""
    action: Action = "new"


@dataclass(frozen=True)
class Measurements:
    """Of one slide. The shares are of its tissue, and with `uncertain` and `unusual` add up to 1."""

    tissue_mm2: float
    areas_mm2: Mapping[str, float]
    shares: Mapping[str, float]
    uncertain: float
    unusual: float
    unlike_training: bool
    slide_label: str = ""


@dataclass(frozen=True)
class Screening:
    """Of one slide. An unsatisfactory one has no `score`.

    Attributes:
        outcome: "positive", "negative" or "unsatisfactory".
        cells: Those of the classes that have a grade. With fewer than `least_cells`, it cannot be negative.
    """

    outcome: str
    score: float | None
    threshold: float
    age_years: int | None
    cells: int
    least_cells: int


@dataclass(frozen=True)
class Counts:
    """Of one slide's nuclei. `gallery` has the worst first."""

    by_class: Mapping[str, int]
    screening: Screening | None = None
    gallery: Sequence[Suspect] = ()

    @property
    def total(self) -> int:
        return sum(self.by_class.values())


@dataclass(frozen=True)
class Result:
    """With no `measurements` it is a "no result", and `reason` says why.

    Attributes:
        id: 32 hexadecimal digits, from which every outgoing identifier is derived.
        made_at: With its time zone.
    """

    id: str
    order: Order
    model_name: str
    model_id: str
    made_at: datetime
    is_final: bool = False
    study_uid: str = ""
    series_uid: str = ""
    measurements: Measurements | Counts | None = None
    reason: str = ""


@dataclass(frozen=True)
class Patches:
    """Attributes:
    colours: Of the classes, as #rrggbb.
    rectangles: (patches, 4): x, y, width and height at level 0. They do not overlap.
    calls: Positions in `classes`, or `UNCALLED`.
    uncertainty: From 0 to 1.
    """

    classes: Sequence[str]
    colours: Sequence[str]
    rectangles: NDArray[np.int64] = field(repr=False)
    calls: NDArray[np.int64] = field(repr=False)
    uncertainty: NDArray[np.float32] = field(repr=False)
