"""The routes of a sitting: patches out, and answers in."""

import warnings
from typing import Annotated, Literal

from fastapi import APIRouter, Body
from pydantic import BaseModel, Field, NonNegativeInt

from histoloop.errors import InputWarning, InvalidInput
from histoloop_server.gateway.access import Annotator, AnyReader, as_owner
from histoloop_server.gateway.places import Json, placed

router = APIRouter()
_MOST_REVIEWED = 4800
Count = Annotated[int, Body(embed=True, ge=1, le=100)]
Receipt = Annotated[str, Field(min_length=1, max_length=100)]

# The page learns of a failed job from its list of jobs.
warnings.simplefilter("ignore", InputWarning)


class Answers(BaseModel):
    """A class is given by its position, which stays when it is renamed."""

    receipt: Receipt
    answers: dict[str, NonNegativeInt | Literal["ARTIFACT", "UNSURE"]]
    suggested: bool = False
    adjudicates: bool = False


class Undoing(BaseModel):
    receipt: Receipt


@router.post("/reads")
def reads(reader: Annotator, count: Count, queue: Annotated[str, Body()] = "training") -> list[Json]:
    return placed(reader.project, ({"id": patch.id} for patch in reader.project.next_reads(count, queue=queue)))


@router.post("/suggestions")
def suggestions(reader: Annotator, count: Count) -> list[Json]:
    batch = reader.project.next_batch(count, fresh=False)
    found = ({"id": p.id, "suggested": p.predicted, "sureness": p.scores.get(f"p_{p.predicted}")} for p in batch)
    return placed(reader.project, found)


@router.post("/answers")
def answers(reader: Annotator, given: Answers) -> None:
    classes = reader.project.classes
    if any(isinstance(answer, int) and answer >= len(classes) for answer in given.answers.values()):
        raise InvalidInput("An answer names a class that the project does not have.")
    named = {patch: classes[answer] if isinstance(answer, int) else answer for patch, answer in given.answers.items()}
    if given.adjudicates:
        as_owner(reader).project.readers.adjudicate(named, receipt=given.receipt)
    else:
        reader.project.label(named, suggestion_shown=given.suggested, receipt=given.receipt)


@router.post("/undo")
def undo(reader: Annotator, undoing: Undoing) -> None:
    reader.project.take_back(undoing.receipt)


@router.get("/examples")
def examples(reader: AnyReader) -> list[Json]:
    return list(reader.project.insight.examples().to_pylist())


@router.get("/review")
def review(reader: Annotator, everyone: bool = False) -> Json:
    table = as_owner(reader).project.insight.review() if everyone else reader.project.insight.review(reader.name)
    return {"total": table.num_rows, "answers": placed(reader.project, table.slice(0, _MOST_REVIEWED).to_pylist())}
