"""Frozen models and their evaluations, as the database has them."""

import time
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

import sqlalchemy as sa

from histoloop.errors import InvalidInput, NotFound
from histoloop.evaluation import Evaluation
from histoloop.model_card import ModelCard
from histoloop.reports.rendering import counted
from histoloop.transport.mirroring import mirrored
from histoloop.v1 import models_pb2, study_pb2
from histoloop_server.orchestrator.database import schema
from histoloop_server.orchestrator.frozen.predictor import Predictor
from histoloop_server.orchestrator.loop.model import check_free_name


@dataclass(frozen=True)
class Frozen:
    predictor: Predictor
    card: ModelCard


def card_from(record: Mapping[str, Any]) -> ModelCard:
    return mirrored(ModelCard, models_pb2.ModelCard(**record))


def every(connection: sa.Connection, project_id: str) -> list[Frozen]:
    """Oldest first, each with its latest evaluations."""
    query = sa.select(schema.frozen_models).filter_by(project_id=project_id).order_by("created_at")
    return [_frozen(connection, row) for row in connection.execute(query).all()]


def by_name(connection: sa.Connection, project_id: str, name: str) -> Frozen:
    query = sa.select(schema.frozen_models).filter_by(project_id=project_id, name=name)
    if (row := connection.execute(query).one_or_none()) is None:
        names = ", ".join(_names(connection, project_id)) or "none yet"
        raise NotFound(f"There is no frozen model {name!r}. The project has: {names}.")
    return _frozen(connection, row)


def by_folder(connection: sa.Connection, folder_id: str) -> Frozen | None:
    """The one that an earlier try of the same request made."""
    row = connection.execute(sa.select(schema.frozen_models).filter_by(folder_id=folder_id)).one_or_none()
    return None if row is None else _frozen(connection, row)


def check_name(connection: sa.Connection, project_id: str, name: str) -> None:
    check_free_name(name, _names(connection, project_id))


def add(connection: sa.Connection, frozen: Frozen) -> None:
    predictor = frozen.predictor
    if by_folder(connection, predictor.model.id) is None:
        check_name(connection, predictor.project.id, predictor.name)
        values = {"project_id": predictor.project.id, "name": predictor.name, "folder_id": predictor.model.id}
        records = {"predictor": predictor.record(), "card": asdict(frozen.card), "created_at": time.time()}
        connection.execute(schema.frozen_models.insert().values(values | records))


def remove(connection: sa.Connection, predictor: Predictor) -> None:
    """Its evaluations stay, as they have spent some of the test set."""
    running = sa.select(schema.jobs.c.id).filter_by(model_id=predictor.model.id, state="running")
    if job_id := connection.scalar(running.limit(1)):
        raise InvalidInput(f"Job {job_id} is predicting with model {predictor.name}. Wait for it, or cancel it.")
    connection.execute(schema.frozen_models.delete().filter_by(folder_id=predictor.model.id))


def keep_evaluation(connection: sa.Connection, project_id: str, found: Evaluation) -> Evaluation:
    """In place of the model's last on that set. Gives it as the card will."""
    place = {"project_id": project_id, "model_id": found.model_id, "split": found.split}
    connection.execute(schema.evaluations.delete().filter_by(**place))
    connection.execute(schema.evaluations.insert().values(**place, record=asdict(_without_names(found))))
    return _with_other_tries(connection, project_id, found)


def _without_names(found: Evaluation) -> Evaluation:
    """A card is shared, and any other column of the manifest may name patients."""
    kept = [each for each in found.estimates if each.column.casefold() in ("", "site", "scanner")]
    return replace(found, estimates=kept, slides=found.slides and _without_names(found.slides))


def _frozen(connection: sa.Connection, row: sa.Row[Any]) -> Frozen:
    card = card_from(row.card)
    query = (
        sa.select(schema.evaluations.c.record).filter_by(project_id=row.project_id, model_id=card.id).order_by("split")
    )
    found = (mirrored(Evaluation, study_pb2.Evaluation(**record)) for record in connection.scalars(query).all())
    own = [_with_other_tries(connection, row.project_id, _renamed(each, row.name)) for each in found]
    brought = [each for each in card.evaluations if each not in own]
    return Frozen(Predictor.from_record(row.predictor), replace(card, evaluations=[*own, *brought]))


def _renamed(found: Evaluation, name: str) -> Evaluation:
    """The same model may have two names."""
    return replace(found, model=name, slides=found.slides and _renamed(found.slides, name))


def _with_other_tries(connection: sa.Connection, project_id: str, found: Evaluation) -> Evaluation:
    query = sa.select(sa.func.count()).select_from(schema.evaluations).filter_by(project_id=project_id, split="test")
    if found.split != "test" or not (others := connection.execute(query).scalar_one() - 1):
        return found
    note = f"The test set has also judged {counted(others, 'other model')}. The best of several will flatter itself."
    return replace(found, notes=[*found.notes, note])


def _names(connection: sa.Connection, project_id: str) -> list[str]:
    return list(
        connection.scalars(
            sa.select(schema.frozen_models.c.name).filter_by(project_id=project_id).order_by("created_at")
        )
    )
