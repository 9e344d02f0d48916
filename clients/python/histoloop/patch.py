"""Patches, and batches of them that show their pictures in a notebook."""

import base64
import html
import io
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from PIL.Image import Image

_MOST_SHOWN = 64


@dataclass(frozen=True)
class Patch:
    """A rectangle of an image. `x`, `y`, `width` and `height` are level-0 pixels from the top left.

    Attributes:
        source: The file's path as it was given.
        predicted: The most probable class; None until some patch has been given a class.
        scores: `p_<class>`, `epistemic`, `aleatoric` and `outlier`, as in `Project.predict`.
    """

    id: str
    source: str
    x: int
    y: int
    width: int
    height: int
    predicted: str | None = field(compare=False)
    scores: Mapping[str, float] = field(compare=False, repr=False)
    _read: Callable[[Sequence[str]], Sequence[bytes]] = field(compare=False, repr=False)

    @property
    def size(self) -> int:
        """The longer side, in level-0 pixels."""
        return max(self.width, self.height)

    def image(self) -> "Image":
        """RGB pixels: a slide's patch at the project's size and scale, or a small image as it is."""
        from PIL import Image

        return Image.open(io.BytesIO(self._repr_png_()))

    def _repr_png_(self) -> bytes:
        return self._read([self.id])[0]


class Batch(list[Patch]):
    """A list of patches, best first."""

    def _repr_html_(self) -> str:
        if not self:
            return "<p>No patches.</p>"
        shown = self[:_MOST_SHOWN]
        pngs = shown[0]._read([patch.id for patch in shown])
        figures = "".join(_figure(number, *pair) for number, pair in enumerate(zip(shown, pngs, strict=True)))
        more = f"<p>and {len(self) - len(shown)} more</p>" if len(self) > len(shown) else ""
        return f'<div style="display:flex;flex-wrap:wrap;gap:10px">{figures}</div>{more}'


def _figure(number: int, patch: Patch, png: bytes) -> str:
    guess = f" {patch.predicted} {patch.scores[f'p_{patch.predicted}']:.0%}" if patch.predicted else ""
    return (
        '<figure style="margin:0;width:150px;font:12px sans-serif;text-align:center;overflow-wrap:anywhere">'
        f'<img style="width:150px;height:150px;object-fit:contain" alt="patch {number}" '
        f'title="{html.escape(patch.source)} at {patch.x}, {patch.y}" '
        f'src="data:image/png;base64,{base64.b64encode(png).decode()}">'
        f"<figcaption><b>{number}</b>{html.escape(guess)}</figcaption></figure>"
    )
