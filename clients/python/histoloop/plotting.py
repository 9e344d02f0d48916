"""Figures that are saved to files. They need no display, and leave the user's pyplot alone."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@contextmanager
def new_figure(path: Path | BinaryIO, size_in: tuple[float, float]) -> Iterator["Figure"]:
    import matplotlib
    from matplotlib.figure import Figure

    # A class called "$5 or $6" is not a formula.
    with matplotlib.rc_context({"text.parse_math": False, "text.usetex": False}):
        figure = Figure(size_in, dpi=130, layout="constrained")
        yield figure
        figure.savefig(path, format="png")
