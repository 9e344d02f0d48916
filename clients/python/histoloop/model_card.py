"""What is known of a frozen model. It names no patient and no file."""

from dataclasses import dataclass

from histoloop.evaluation import Evaluation
from histoloop.records import EncoderInfo

DISCLAIMER = "For research use only. This model is not a cleared medical device."


@dataclass(frozen=True)
class ReaderAgreement:
    reader: str
    other: str
    patches: int
    agreement: float
    kappa: float | None


@dataclass(frozen=True)
class TrainingData:
    """Attributes:
    labels: Labelled patches by answer.
    suggested: Answers that were given with the model's suggestion in view.
    sites: With `scanners`, the cases of each.
    readers: The answers of each.
    """

    cases: int
    images: int
    patches: int
    labels: dict[str, int]
    suggested: int
    sites: dict[str, int]
    scanners: dict[str, int]
    readers: dict[str, int]
    agreement: list[ReaderAgreement]


@dataclass(frozen=True)
class ModelCard:
    """Print it to read it.

    Attributes:
        id: A hash of all that its predictions depend on, the same in every workspace.
        origin: With `frozen_at` and `version`, the project and the release that made it.
        order: The classes that have one, lowest first.
        network: Empty unless it was trained end to end.
        slide_labels: Those that it predicts for a slide.
        is_flagged: It learnt from a patient who has been erased.
    """

    name: str
    id: str
    origin: str
    frozen_at: str
    version: str
    description: str
    classes: list[str]
    order: list[str]
    encoder: EncoderInfo
    patch_size: int
    mpp: float
    strategy: str
    network: str
    augment: list[str]
    least_confidence: float
    data: TrainingData
    slide_labels: list[str]
    notes: list[str]
    evaluations: list[Evaluation]
    is_flagged: bool = False

    def __str__(self) -> str:
        from histoloop.reports import card, rendering

        return rendering.as_text(card.sections(self))
