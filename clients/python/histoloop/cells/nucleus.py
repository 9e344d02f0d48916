"""One nucleus."""

from dataclasses import dataclass

Point = tuple[float, float]


@dataclass(frozen=True, slots=True)
class Nucleus:
    """Coordinates are level-0 pixels of its image.

    Attributes:
        x: With `y`, its centre. It belongs to the field that holds that.
        outline: Empty for a point. The first vertex is not repeated.
        confidence: The detector's, that it is a nucleus of that class. None once a person has changed it.
        id: Unique in its field. 0 until it is in one.
    """

    label: str
    x: float
    y: float
    outline: tuple[Point, ...] = ()
    confidence: float | None = None
    id: int = 0
