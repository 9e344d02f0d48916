"""Labels: an append-only log of answers, and what it comes to."""

import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import sqlalchemy as sa

from histoloop.answers import ARTIFACT, UNSURE
from histoloop.errors import InvalidInput, NotFound
from histoloop_server.orchestrator.database import schema
from histoloop_server.orchestrator.patch_id import PatchId
from histoloop_server.orchestrator.projects import Project, checked_name

# A class's id, ARTIFACT or UNSURE.
Answer = int | str
_UNDO = "undo"


@dataclass(frozen=True)
class Labels:
    """A project's answers as of one event.

    Attributes:
        events: How many there have been, which numbers the round.
        current: Each annotator's standing answer about each patch, oldest first.
    """

    last_event: int
    events: int
    current: Mapping[tuple[PatchId, str], Answer]

    @cached_property
    def agreed(self) -> dict[PatchId, Answer | None]:
        """Every answered patch. None where annotators disagree; UNSURE disagrees with nothing."""
        given: dict[PatchId, set[Answer]] = defaultdict(set)
        for (patch, _), answer in self.current.items():
            given[patch].add(answer)
        opinions = {patch: answers - {UNSURE} or answers for patch, answers in given.items()}
        return {patch: answers.pop() if len(answers) == 1 else None for patch, answers in opinions.items()}


def read(connection: sa.Connection, project_id: str) -> Labels:
    events = schema.label_events.c
    wanted = [events[name] for name in ("id", "annotator", "kind", "class_id", *PatchId._fields)]
    rows = connection.execute(sa.select(*wanted).filter_by(project_id=project_id).order_by(events.id)).all()
    histories: dict[tuple[PatchId, str], list[Answer]] = defaultdict(list)
    for _, annotator, kind, class_id, *patch in rows:
        history = histories[PatchId(*patch), annotator]
        if kind == _UNDO:
            history.pop()
        else:
            history.append(kind if class_id is None else class_id)
    current = {key: history[-1] for key, history in histories.items() if history}
    return Labels(rows[-1].id if rows else 0, len(rows), current)


def name_of(answer: Answer, project: Project) -> str:
    return project.classes[answer] if isinstance(answer, int) else answer


def record(
    connection: sa.Connection,
    request_id: str,
    project: Project,
    annotator: str,
    answers: Mapping[PatchId, str],
    suggestion_shown: bool,
) -> None:
    events: dict[str, tuple[str, int | None]] = {name: ("class", i) for i, name in enumerate(project.classes)}
    events |= {ARTIFACT: (ARTIFACT, None), UNSURE: (UNSURE, None)}
    if unknown := sorted(set(answers.values()) - set(events)):
        raise InvalidInput(
            f"{unknown[0]!r} is not an answer in project {project.name!r}, so none of these labels was recorded. "
            f"Use one of {', '.join(events)}; or add the class first."
        )
    _append(
        connection,
        request_id,
        project,
        annotator,
        {p: events[a] for p, a in answers.items()},
        suggestion_shown,
    )


def undo(
    connection: sa.Connection, request_id: str, project: Project, annotator: str, patches: Sequence[PatchId]
) -> None:
    current = read(connection, project.id).current
    for patch in patches:
        if (patch, annotator) not in current:
            raise NotFound(f"{annotator} has no answer about patch {patch} to take back, so nothing was undone.")
    _append(connection, request_id, project, annotator, dict.fromkeys(patches, (_UNDO, None)), False)


def image_has_events(connection: sa.Connection, project_id: str, image_id: str) -> bool:
    query = sa.select(schema.label_events.c.id).filter_by(project_id=project_id, image_id=image_id).limit(1)
    return connection.scalar(query) is not None


def _append(
    connection: sa.Connection,
    request_id: str,
    project: Project,
    annotator: str,
    events: Mapping[PatchId, tuple[str, int | None]],
    suggestion_shown: bool,
) -> None:
    shared = {
        "project_id": project.id,
        "annotator": checked_name("An annotator's name", annotator),
        "purpose": "training",
        "suggestion_shown": suggestion_shown,
        "request_id": request_id,
        "created_at": time.time(),
    }
    if events:
        rows = [shared | patch._asdict() | {"kind": kind, "class_id": i} for patch, (kind, i) in events.items()]
        connection.execute(schema.label_events.insert(), rows)
