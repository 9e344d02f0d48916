"""A field: a picture whose nuclei a person corrects."""

import io
import itertools
import secrets
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from histoloop.cells.nucleus import Nucleus
from histoloop.errors import InvalidInput, NotFound
from histoloop.pictures import Pictures
from histoloop.transport import messages
from histoloop.transport.connection import new_id
from histoloop.transport.link import LONG_TIMEOUT_S
from histoloop.transport.mirroring import mirrored
from histoloop.v1 import nuclei_pb2 as pb

if TYPE_CHECKING:
    from PIL.Image import Image

Outline = Iterable[Sequence[float]]
# A longer gap between two edits is a break.
_LONGEST_PAUSE_S = 300


@dataclass(frozen=True)
class Corrections:
    added: int
    deleted: int
    reclassified: int
    redrawn: int

    @property
    def total(self) -> int:
        return self.added + self.deleted + self.reclassified + self.redrawn


class Field:
    """Edits stay here until `save`, `complete` or `skip`. Coordinates are level-0 pixels of its image.

    Attributes:
        state: "new", "proposed" by a detector, "draft", "complete" or "skipped".
        nuclei: All whose centres are in it. Those of a new or proposed one are yet to be checked.
        model: The detector that pre-annotated it, or empty.
        corrections: With `seconds`, as of the last save.
    """

    def __init__(self, pictures: Pictures, annotator: str, field: pb.Field) -> None:
        self._pictures, self._annotator = pictures, annotator
        self.id, self.source, self.split, self.mpp = field.id, field.source, field.split, field.mpp
        self.x, self.y, self.width, self.height = field.x, field.y, field.width, field.height
        self.nuclei = [_nucleus(each) for each in field.nuclei]
        # Not the next free numbers, which deleted nuclei may have had: that would count as redrawing them.
        self._new_ids = itertools.count(2**31 + secrets.randbits(30))
        self._touched_at, self._unsaved_s = 0.0, 0.0
        self._take(field)

    def __repr__(self) -> str:
        return f"<histoloop field of {self.source} at {self.x}, {self.y}: {len(self.nuclei)} nuclei, {self.state}>"

    def add(self, label: str, outline: Outline = (), *, at: Sequence[float] | None = None) -> Nucleus:
        """By its outline's vertices, or `at` a point."""
        self.nuclei.append(replace(self._drawn("add", label, outline, at), id=next(self._new_ids)))
        return self.nuclei[-1]

    def delete(self, nucleus: Nucleus) -> None:
        del self.nuclei[self._position(nucleus)]

    def reclassify(self, nucleus: Nucleus, label: str) -> Nucleus:
        position = self._position(nucleus)
        self.nuclei[position] = replace(self.nuclei[position], label=label, confidence=None)
        return self.nuclei[position]

    def redraw(self, nucleus: Nucleus, outline: Outline = (), *, at: Sequence[float] | None = None) -> Nucleus:
        position = self._position(nucleus)
        self.nuclei[position] = replace(self._drawn("redraw", self.nuclei[position].label, outline, at), id=nucleus.id)
        return self.nuclei[position]

    def save(self, *, seconds: float | None = None) -> None:
        """As a draft, which does not train.

        Args:
            seconds: Spent on it since the last save. Unless given, the time since it was first shown or edited.

        Raises:
            AlreadyExists: Someone has saved it since it was read. These edits are still here.
        """
        self._store("draft", seconds)

    def complete(self, *, seconds: float | None = None) -> None:
        """As `save`, saying that every nucleus in it is marked, and rightly. Only such fields train."""
        self._store("complete", seconds)

    def skip(self, *, seconds: float | None = None) -> None:
        """As `save`, saying that it cannot be read. It is not offered again."""
        self._store("skipped", seconds)

    def image(self) -> "Image":
        """RGB pixels: a slide's field at the project's scale, or a small image as it is."""
        from PIL import Image

        self._touch()
        return Image.open(io.BytesIO(self._pictures.patches([self.id])[0]))

    def draw(self, zoom: int = 2) -> "Image":
        """Its picture with its nuclei, in their classes' colours."""
        from PIL import ImageDraw

        picture, colours = (
            (plain := self.image()).resize((zoom * plain.width, zoom * plain.height)),
            self._pictures.colours(),
        )
        pen, across, down = ImageDraw.Draw(picture), picture.width / self.width, picture.height / self.height
        for each in self.nuclei:
            points = [((x - self.x) * across, (y - self.y) * down) for x, y in each.outline or [(each.x, each.y)]]
            if each.outline:
                pen.line([*points, points[0]], colours.get(each.label, "black"), 2)
            else:
                pen.circle(points[0], 3, colours.get(each.label, "black"), "white")
        return picture

    def _repr_png_(self) -> bytes:
        self.draw().save(png := io.BytesIO(), "PNG")
        return png.getvalue()

    def _drawn(self, call: str, label: str, outline: Outline, at: Sequence[float] | None) -> Nucleus:
        self._touch()
        with messages.arguments_of(call):
            if bool(vertices := list(outline)) == (at is not None):
                raise InvalidInput(f"{call}() takes an outline or a point `at`. Give one of them.")
            drawn = Nucleus.outlined(label, vertices) if at is None else _point(label, *at)
        if not (0 <= drawn.x - self.x <= self.width and 0 <= drawn.y - self.y <= self.height):
            raise InvalidInput(
                f"A centre at {drawn.x:g}, {drawn.y:g} is outside the field, which is {self.width} × {self.height} at "
                f"{self.x}, {self.y}. Give level-0 pixels of the image."
            )
        return drawn

    def _position(self, nucleus: Nucleus) -> int:
        self._touch()
        for position, each in enumerate(self.nuclei):
            if each.id == getattr(nucleus, "id", None):
                return position
        raise NotFound("That is not one of this field's nuclei. Take one from its `nuclei`.")

    def _touch(self) -> None:
        now = time.monotonic()
        self._unsaved_s += min(now - self._touched_at, _LONGEST_PAUSE_S) if self._touched_at else 0
        self._touched_at = now

    def _store(self, state: str, seconds: float | None) -> None:
        self._touch()
        edit = Edit(self.id, self.version, state, self.nuclei, self._unsaved_s if seconds is None else seconds)
        self._take(save(self._pictures, self._annotator, [edit])[1][0])
        self._unsaved_s = 0

    def _take(self, field: pb.Field) -> None:
        self.state, self.version, self.annotator, self.model = field.state, field.version, field.annotator, field.model
        self.corrections, self.seconds = mirrored(Corrections, field.corrections), field.seconds


@dataclass(frozen=True)
class Edit:
    """All that a field is to hold. `version` is the one that it replaces, and each nucleus has an id of its own."""

    id: str
    version: int
    state: str
    nuclei: Sequence[Nucleus]
    seconds: float = 0


def save(
    pictures: Pictures, annotator: str, edits: Iterable[Edit], import_name: str = "", receipt: str = ""
) -> tuple[str, Sequence[pb.Field]]:
    """Gives the request's id, and the fields without their nuclei."""
    connection = pictures.connection
    with messages.arguments_of("save"):
        request = pb.SaveFieldsRequest(
            request_id=new_id()[:16],
            project=pictures.project,
            annotator=annotator,
            client_id=connection.client_id,
            import_name=import_name,
            receipt=receipt,
        )
        for edit in edits:
            nuclei = request.edits.add(id=edit.id, version=edit.version, state=edit.state, seconds=edit.seconds).nuclei
            for each in edit.nuclei:
                outline = [value for vertex in each.outline for value in vertex]
                nuclei.add(
                    id=each.id, label=each.label, x=each.x, y=each.y, outline=outline, confidence=each.confidence
                )
    return request.request_id, connection.call(lambda api: api.SaveFields, request, LONG_TIMEOUT_S).fields


def _nucleus(given: pb.Nucleus) -> Nucleus:
    values = iter(given.outline)
    confidence = given.confidence if given.HasField("confidence") else None
    return Nucleus(given.label, given.x, given.y, tuple(zip(values, values, strict=True)), confidence, given.id)


def _point(label: str, x: float, y: float) -> Nucleus:
    return Nucleus(label, float(x), float(y))
