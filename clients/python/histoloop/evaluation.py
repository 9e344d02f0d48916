"""How good a model is, and whether to go on labelling."""

from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Literal

from histoloop.errors import NotFound

if TYPE_CHECKING:
    import pyarrow as pa


@dataclass(frozen=True)
class Estimate:
    """A measure with its 95% interval, which needs two cases.

    Attributes:
        label: A class; empty for all.
        column: With `group`, a column of the manifest and its value; empty for all cases.
        count: With `cases`, the patches or slides that it rests on.
    """

    metric: str
    label: str
    column: str
    group: str
    value: float
    low: float | None
    high: float | None
    count: int
    cases: int


@dataclass(frozen=True)
class Confusion:
    truth: str
    predicted: str
    count: int


@dataclass(frozen=True)
class Reliability:
    """The predictions within a tenth of confidence."""

    confidence: float
    accuracy: float
    count: int


@dataclass(frozen=True)
class Evaluation:
    """How a model did on cases that it never saw. Print it to read it.

    Attributes:
        notes: What was left out, and what else a reader of the figures must know.
        slides: Of the same cases' slide labels, for a model that predicts them.
    """

    project: str
    model: str
    model_id: str
    split: str
    unit: Literal["patch", "slide"]
    evaluated_at: str
    classes: list[str]
    estimates: list[Estimate] = field(repr=False)
    confusion: list[Confusion] = field(repr=False)
    reliability: list[Reliability] = field(repr=False)
    notes: list[str]
    slides: "Evaluation | None" = field(default=None, repr=False)

    def __getitem__(self, key: str | tuple[str, str]) -> Estimate:
        """Over all cases: `["balanced_accuracy"]`, or of a class `["recall", "tumour"]`."""
        wanted = (key, "") if isinstance(key, str) else key
        overall = {(each.metric, each.label): each for each in self.estimates if not each.column}
        if wanted not in overall:
            raise NotFound(f"This evaluation has no {key!r}. Its table() lists what it has.")
        return overall[wanted]

    def table(self) -> "pa.Table":
        """Every estimate."""
        import pyarrow as pa

        return pa.Table.from_pylist([asdict(each) for each in self.estimates])

    def __str__(self) -> str:
        from histoloop.reports import evaluation, rendering

        return rendering.as_text(evaluation.sections(self))


@dataclass(frozen=True)
class CurvePoint:
    """Balanced accuracy on the validation sample, of a model that knows the first so many labels."""

    labels: int
    value: float
    low: float | None
    high: float | None


@dataclass(frozen=True)
class Advice:
    """Whether to go on labelling. Print it to read it.

    Attributes:
        verdict: "validate" if more of the validation queue must be read before anything can be said.
        gain: In balanced accuracy, expected from another 100 labels, with its 95% interval.
        minutes: For those labels, at the readers' pace so far.
    """

    verdict: Literal["continue", "validate", "stop"]
    reasons: list[str]
    curve: list[CurvePoint]
    gain: float | None = None
    gain_low: float | None = None
    gain_high: float | None = None
    minutes: float | None = None

    def __str__(self) -> str:
        from histoloop.reports import advice, rendering

        return rendering.as_text(advice.sections(self))
