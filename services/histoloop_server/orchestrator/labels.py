"""Labels: an append-only log of answers, and what it comes to."""

import time
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import sqlalchemy as sa

from histoloop.answers import ARTIFACT, UNSURE
from histoloop.errors import InvalidInput, NotFound
from histoloop.names import checked_name
from histoloop_server.orchestrator.cells import fields
from histoloop_server.orchestrator.database import schema
from histoloop_server.orchestrator.database.engine import chunks
from histoloop_server.orchestrator.patch_id import PatchId
from histoloop_server.orchestrator.projects import Project
from histoloop_server.orchestrator.tickets import Purpose
from histoloop_server.storage.store import digest

# A class's id, ARTIFACT or UNSURE.
Answer = int | str
_UNDO = "undo"


class Event(NamedTuple):
    id: int
    patch: PatchId
    annotator: str
    answer: Answer
    purpose: Purpose
    suggested: bool
    at: float

    @property
    def author(self) -> str:
        """A ruling stands beside its annotator's own read, and does not replace it."""
        return f"{self.annotator} (adjudication)" if self.purpose == "adjudication" else self.annotator


class Given(NamedTuple):
    """An answer as it arrives, by its name."""

    patch: PatchId
    annotator: str
    answer: str
    purpose: Purpose


@dataclass(frozen=True)
class Labels:
    """A project's answers as of one event.

    Attributes:
        log: Every event's id and patch, even an undoing's.
        live: The answers that have not been taken back, oldest first.
    """

    log: Sequence[tuple[int, PatchId]]
    live: Sequence[Event]

    @property
    def last_event(self) -> int:
        return self.log[-1][0] if self.log else 0

    @property
    def events(self) -> int:
        """How many there have been, which numbers the round."""
        return len(self.log)

    def about(self, patches: Container[PatchId]) -> "Labels":
        """As if no other had ever been answered."""
        return Labels([each for each in self.log if each[1] in patches], [e for e in self.live if e.patch in patches])

    @cached_property
    def standing(self) -> dict[tuple[PatchId, str], Event]:
        """Each annotator's latest answer about each patch, oldest first. A hidden repeat only measures the reader."""
        latest = {(event.patch, event.author): event for event in self.live if event.purpose != "repeat"}
        return dict(sorted(latest.items(), key=lambda item: item[1].id))

    def rows(self, consensus: bool) -> list[tuple[PatchId, Answer, str]]:
        """Each answer with its annotator, or each agreed one with all who gave it."""
        if not consensus:
            return [(event.patch, event.answer, event.author) for event in self.standing.values()]
        backers: dict[tuple[PatchId, Answer], list[str]] = defaultdict(list)
        for patch, answer, annotator in self.rows(consensus=False):
            if self.agreed[patch] == answer:
                backers[patch, answer].append(annotator)
        return [(*agreed, "; ".join(sorted(names))) for agreed, names in backers.items()]

    @cached_property
    def agreed(self) -> dict[PatchId, Answer | None]:
        """Every answered patch. None where annotators disagree; UNSURE disagrees with nothing.

        An adjudication overrules the answers before it.
        """
        settled = {event.patch: event.id for event in self.live if event.purpose == "adjudication"}
        given: dict[PatchId, set[Answer]] = defaultdict(set)
        for event in self.standing.values():
            if event.id >= settled.get(event.patch, 0):
                given[event.patch].add(event.answer)
        opinions = {patch: answers - {UNSURE} or answers for patch, answers in given.items()}
        return {patch: answers.pop() if len(answers) == 1 else None for patch, answers in opinions.items()}


def read(connection: sa.Connection, project_id: str) -> Labels:
    events = schema.label_events.c
    names = (
        "id",
        "undoes",
        "annotator",
        "kind",
        "class_id",
        "purpose",
        "suggestion_shown",
        "created_at",
        *PatchId._fields,
    )
    query = sa.select(*(events[name] for name in names)).filter_by(project_id=project_id).order_by(events.id)
    rows = connection.execute(query).all()
    undone, log = {row[1] for row in rows}, [(row[0], PatchId(*row[8:])) for row in rows]
    live = [
        Event(event, patch, annotator, kind if class_id is None else class_id, purpose, suggested, at)
        for (event, patch), (_, _, annotator, kind, class_id, purpose, suggested, at, *_) in zip(log, rows, strict=True)
        if kind != _UNDO and event not in undone
    ]
    return Labels(log, live)


def request_of(project_id: str, annotator: str, receipt: str) -> str:
    """The request id under which answers with that receipt are recorded."""
    return digest(project_id, annotator, receipt)


def name_of(answer: Answer, project: Project) -> str:
    return project.classes[answer] if isinstance(answer, int) else answer


def tally(answers: Iterable[Answer | None], project: Project) -> dict[str, int]:
    """Of each answer that the project has, by its name."""
    counts = Counter(answers)
    possible: list[Answer] = [*range(len(project.classes)), ARTIFACT, UNSURE]
    return {name_of(answer, project): counts[answer] for answer in possible}


def record(
    connection: sa.Connection,
    request_id: str,
    project: Project,
    answers: Sequence[Given],
    suggestion_shown: bool,
) -> None:
    kinds = {name: {"kind": "class", "class_id": i} for i, name in enumerate(project.classes)}
    kinds |= {name: {"kind": name, "class_id": None} for name in (ARTIFACT, UNSURE)}
    if unknown := sorted({each.answer for each in answers} - set(kinds)):
        raise InvalidInput(
            f"{unknown[0]!r} is not an answer in project {project.name!r}, so none of these labels was recorded. "
            f"Use one of {', '.join(kinds)}; or add the class first."
        )
    for annotator in {each.annotator for each in answers}:
        checked_name("An annotator's name", annotator)
    shared = {"project_id": project.id, "suggestion_shown": suggestion_shown}
    events = [
        shared | patch._asdict() | {"annotator": who, "purpose": purpose} | kinds[answer]
        for patch, who, answer, purpose in answers
    ]
    _append(connection, request_id, events)


def undo(
    connection: sa.Connection,
    request_id: str,
    project_id: str,
    annotator: str,
    reads: Sequence[tuple[PatchId, Purpose]],
) -> None:
    latest = {
        (event.patch, event.purpose == "repeat"): event.id
        for event in read(connection, project_id).live
        if event.annotator == annotator
    }
    for patch, purpose in reads:
        if (patch, purpose == "repeat") not in latest:
            raise NotFound(f"{annotator} has no answer about patch {patch} to take back, so nothing was undone.")
    for some in chunks([latest[patch, purpose == "repeat"] for patch, purpose in reads]):
        take_back(connection, request_id, schema.label_events.c.id.in_(some))


def take_back_request(connection: sa.Connection, request_id: str, earlier_request_id: str) -> None:
    """Whatever of it still stands, so doing this twice is the same as once."""
    events = schema.label_events.c
    undone = sa.select(events.undoes).where(events.undoes.is_not(None))
    take_back(connection, request_id, (events.request_id == earlier_request_id) & events.id.not_in(undone))


def take_back(connection: sa.Connection, request_id: str, which: sa.ColumnElement[bool]) -> None:
    found = connection.execute(sa.select(schema.label_events).where(which)).mappings()
    undoings = [{**event, "kind": _UNDO, "class_id": None, "undoes": event["id"]} for event in found]
    _append(connection, request_id, [{k: v for k, v in event.items() if k != "id"} for event in undoings])


def image_has_events(connection: sa.Connection, project_id: str, image_id: str) -> bool:
    query = sa.select(schema.label_events.c.id).filter_by(project_id=project_id, image_id=image_id).limit(1)
    return connection.scalar(query) is not None or fields.image_has_saved(connection, project_id, image_id)


def _append(connection: sa.Connection, request_id: str, events: Sequence[Mapping[str, object]]) -> None:
    if events:
        stamp = {"request_id": request_id, "created_at": time.time()}
        connection.execute(schema.label_events.insert(), [{**event, **stamp} for event in events])
