"""The routes of a cell project's sitting: fields out, and their nuclei in."""

from typing import Annotated, Literal

from fastapi import APIRouter, Body
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field, FiniteFloat, NonNegativeInt

from histoloop.cells import field as fields
from histoloop.cells.nucleus import Nucleus
from histoloop.client import Reader
from histoloop.errors import InvalidInput, NotFound, UnreadableFile
from histoloop_server.gateway.access import Annotator
from histoloop_server.gateway.labelling import Count, Receipt
from histoloop_server.gateway.places import Json, placed

router = APIRouter(prefix="/cells")


class Mark(BaseModel):
    """A nucleus, in level-0 pixels from its field's corner. Its class is a position, which stays when renamed."""

    id: NonNegativeInt
    kind: NonNegativeInt
    x: FiniteFloat
    y: FiniteFloat
    outline: list[tuple[FiniteFloat, FiniteFloat]]
    confidence: FiniteFloat | None


class Saving(BaseModel):
    receipt: Receipt
    id: str
    x: NonNegativeInt
    y: NonNegativeInt
    version: NonNegativeInt
    state: Literal["draft", "complete", "skipped"]
    seconds: Annotated[FiniteFloat, Field(ge=0)]
    nuclei: list[Mark]


@router.post("/offers")
def offers(reader: Annotator, count: Count, queue: Annotated[str, Body()] = "training") -> JSONResponse:
    try:
        return JSONResponse(_sent(reader, reader.project.cells.next_fields(count, fresh=False, queue=queue)))
    except UnreadableFile as error:
        raise _unnamed(reader, error) from None


@router.get("/fields/{field_id}")
def field(reader: Annotator, field_id: str) -> JSONResponse:
    if not (found := _sent(reader, [reader.project.cells.field(field_id)])):
        raise NotFound("This field's image has left the pool. The project's owner can add it again.")
    return JSONResponse(found[0])


@router.post("/saves")
def save(reader: Annotator, given: Saving) -> Json:
    classes = reader.project.classes
    if any(each.kind >= len(classes) for each in given.nuclei):
        raise InvalidInput("A nucleus has a class that the project does not have. Give it another.")
    nuclei = [
        Nucleus(
            classes[each.kind],
            given.x + each.x,
            given.y + each.y,
            tuple((given.x + x, given.y + y) for x, y in each.outline),
            each.confidence,
            each.id,
        )
        for each in given.nuclei
    ]
    edit = fields.Edit(given.id, given.version, given.state, nuclei, given.seconds)
    try:
        return _standing(reader.project.cells.save(edit, receipt=given.receipt))
    except UnreadableFile as error:
        raise _unnamed(reader, error) from None


def _unnamed(reader: Reader, error: UnreadableFile) -> UnreadableFile:
    """The cause names the file, which may give a diagnosis away."""
    plain = UnreadableFile("An image's file has moved or changed. The project's owner can add it again.")
    return error if reader.is_owner else plain


def _standing(field: fields.Field) -> Json:
    return {"version": field.version, "corrections": vars(field.corrections), "seconds": field.seconds}


def _sent(reader: Reader, found: list[fields.Field]) -> list[Json]:
    kinds = {name: position for position, name in enumerate(reader.project.classes)}
    plain = ("id", "x", "y", "width", "height", "mpp", "state", "split", "model", "annotator")
    described = (
        {name: getattr(each, name) for name in plain}
        | _standing(each)
        | {"nuclei": [_mark(nucleus, kinds[nucleus.label], each) for nucleus in each.nuclei]}
        for each in found
    )
    return placed(reader.project, described)


def _mark(nucleus: Nucleus, kind: int, field: fields.Field) -> Json:
    (x, y), *outline = (
        (round(x - field.x, 2), round(y - field.y, 2)) for x, y in ((nucleus.x, nucleus.y), *nucleus.outline)
    )
    confidence = None if nucleus.confidence is None else round(nucleus.confidence, 4)
    return {"id": nucleus.id, "kind": kind, "x": x, "y": y, "outline": outline, "confidence": confidence}
