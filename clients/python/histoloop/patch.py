"""Patches, and batches of them that show their pictures in a notebook."""

import base64
import html
import io
from collections.abc import Callable, Mapping, Sequence
from dataclasses import InitVar, dataclass, field
from typing import TYPE_CHECKING, SupportsIndex, overload

from histoloop.errors import Error, UnreadableFile
from histoloop.pictures import MOST_AT_ONCE
from histoloop.v1.orchestrator_pb2 import Answer

if TYPE_CHECKING:
    from PIL.Image import Image


_Reader = Callable[[Sequence[str]], Sequence[bytes]]


def _detached(patch_ids: Sequence[str]) -> Sequence[bytes]:
    raise Error("A copied or unpickled patch has no connection. Use project.pictures.patches([patch.id]).")


@dataclass(frozen=True)
class Patch:
    """A rectangle of an image. `x`, `y`, `width` and `height` are level-0 pixels from the top left.

    Attributes:
        source: The file's path as it was given.
        predicted: The most probable class; None until some patch has been given a class.
        scores: `p_<class>`, `epistemic`, `aleatoric`, `outlier` and `acquisition`, as in `Project.predict`.
        model: The name of the model that gave them.
    """

    id: str
    source: str
    x: int
    y: int
    width: int
    height: int
    predicted: str | None = field(compare=False)
    scores: Mapping[str, float] = field(compare=False, repr=False)
    model: str | None = field(compare=False, repr=False)
    read: InitVar[_Reader]

    def __post_init__(self, read: _Reader) -> None:
        # Not a field, so that asdict, copy and pickle deal in the values alone.
        self._read: _Reader
        object.__setattr__(self, "_read", read)

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_read": _detached}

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

    @overload
    def __getitem__(self, index: SupportsIndex) -> Patch: ...
    @overload
    def __getitem__(self, index: slice) -> "Batch": ...
    def __getitem__(self, index: SupportsIndex | slice) -> "Patch | Batch":
        return Batch(super().__getitem__(index)) if isinstance(index, slice) else super().__getitem__(index)

    def _repr_html_(self) -> str:
        if not self:
            return "<p>No patches.</p>"
        shown = self[:MOST_AT_ONCE]
        try:
            pngs = shown[0]._read([patch.id for patch in shown])
        except UnreadableFile:
            pngs = [_picture_or_nothing(patch) for patch in shown]
        figures = "".join(_figure(number, *pair) for number, pair in enumerate(zip(shown, pngs, strict=True)))
        more = f"<p>and {len(self) - len(shown)} more</p>" if len(self) > len(shown) else ""
        return f'<div style="display:flex;flex-wrap:wrap;gap:10px">{figures}</div>{more}'


def _picture_or_nothing(patch: Patch) -> bytes:
    try:
        return patch._repr_png_()
    except UnreadableFile:
        return b""


def _figure(number: int, patch: Patch, png: bytes) -> str:
    guess = f" {patch.predicted} {patch.scores[f'p_{patch.predicted}']:.0%}" if patch.predicted else ""
    return (
        '<figure style="margin:0;width:150px;font:12px sans-serif;text-align:center;overflow-wrap:anywhere">'
        f'<img style="width:150px;height:150px;object-fit:contain" '
        f'alt="{"patch" if png else "its file has moved or changed"}" '
        f'title="{html.escape(patch.source)} at {patch.x}, {patch.y}" '
        f'src="data:image/png;base64,{base64.b64encode(png).decode()}">'
        f"<figcaption><b>{number}</b>{html.escape(guess)}</figcaption></figure>"
    )


def answers_of(answers: Mapping[str, str] | Mapping[Patch, str]) -> list[Answer]:
    return [
        Answer(patch_id=id_of(patch), answer=_text(answer, "An answer is a class's name"))
        for patch, answer in answers.items()
    ]


def id_of(patch: Patch | str) -> str:
    return patch.id if isinstance(patch, Patch) else _text(patch, "A patch is a Patch or its id")


def _text(value: object, rule: str) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{rule}, and not {type(value).__name__} {str(value)[:60]}")
    return value
