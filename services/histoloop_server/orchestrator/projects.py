"""Projects and their classes."""

import colorsys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import sqlalchemy as sa

from histoloop.answers import ARTIFACT, UNSURE
from histoloop.errors import AlreadyExists, InvalidInput, NotFound
from histoloop.names import checked_name
from histoloop_server.orchestrator.cells.settings import CellSettings
from histoloop_server.orchestrator.cut import Cut, checked_scale
from histoloop_server.orchestrator.database import schema
from histoloop_server.orchestrator.database.engine import Database, is_repeat
from histoloop_server.orchestrator.learning import Learning, Wishes
from histoloop_server.orchestrator.strategies import make_strategy
from histoloop_server.orchestrator.strategies.strategy import Strategy
from histoloop_server.recipes import MOST_CLASSES
from histoloop_server.storage.store import ObjectStore, digest

# Okabe and Ito's colours, which stay apart in the common kinds of colour blindness.
_COLOURS = ("#d55e00", "#0072b2", "#009e73", "#f0e442", "#cc79a7", "#56b4e9", "#e69f00", "#000000")
_GRADE_COLOURS = {"normal": "#009e73", "suspect": "#0072b2", "abnormal": "#d55e00"}


@dataclass(frozen=True)
class Settings:
    name: str
    classes: Sequence[str]
    strategy: str
    strategy_options: Mapping[str, Any]
    wishes: Wishes
    patch_size_px: int | None
    mpp: float | None
    seed: int
    quality_control: bool
    cells: CellSettings | None = None


@dataclass(frozen=True)
class Project:
    """A class's id is its position in `classes` and `colours`."""

    id: str
    name: str
    strategy: str
    strategy_options: Mapping[str, Any]
    learning: Learning
    encoder: Mapping[str, Any]
    patch_size_px: int
    mpp: float
    seed: int
    quality_control: bool
    second_share: float
    repeat_share: float
    order: Sequence[int]
    cases_by: str
    pool_version: int
    split_version: int
    created_at: float
    classes: tuple[str, ...]
    colours: tuple[str, ...]
    cells: CellSettings | None = None

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "Project":
        own = {
            "learning": Learning.from_record(record["learning"]),
            "cells": record["cells"] and CellSettings.from_record(record["cells"]),
            **{n: tuple(record[n]) for n in ("classes", "colours")},
        }
        return cls(**{**record, **own})

    @property
    def cut(self) -> Cut:
        return Cut(self.encoder["id"], self.patch_size_px, self.mpp)

    @property
    def trains_in_jobs(self) -> bool:
        """Whether a model reads pixels, and so can take too long for a call."""
        return bool(self.learning.classifier or self.learning.augment or self.make_strategy().needs_autoencoder)

    def cell_settings(self) -> CellSettings:
        if self.cells is None:
            raise InvalidInput(
                f"Project {self.name!r} classifies patches, and has no nuclei. Create one with create_cell_project()."
            )
        return self.cells

    def check_classifies_patches(self) -> None:
        if self.cells:
            raise InvalidInput(
                f"Project {self.name!r} is about nuclei, and has no model of patches. Use project.cells, or "
                "`histoloop cells`."
            )

    def make_strategy(self) -> Strategy:
        return make_strategy(self.strategy, self.strategy_options)

    def seed_for(self, round_number: int, purpose: str) -> int:
        return int(digest(self.seed, round_number, purpose)[:15], 16)


def create(
    database: Database, request_id: str, settings: Settings, prepare: Callable[[Learning], Mapping[str, Any]]
) -> Project:
    """`prepare` fetches the networks and gives the encoder. That can take minutes, so all else is checked first."""
    checked_name("A project's name", settings.name)
    if settings.cells and not settings.classes:
        raise InvalidInput("A cell project needs a class. To find nuclei and no more, give ['nucleus'].")
    if len(settings.classes) < 2 and not settings.cells:
        raise InvalidInput(f"A project needs at least two classes to tell apart, and got {list(settings.classes)}.")
    for position, name in enumerate(settings.classes):
        _check_class(name, settings.classes[:position])
    strategy = make_strategy(settings.strategy, settings.strategy_options)
    if (normal := vars(strategy).get("normal_class")) and normal not in settings.classes:
        raise InvalidInput(f"The option normal_class is {normal!r}. Give one of: {', '.join(settings.classes)}.")
    learning = Learning.resolved(settings.strategy, strategy, settings.wishes)
    patch_size_px, mpp = checked_scale(settings.patch_size_px, settings.mpp)
    if settings.seed >= 2**63:
        raise InvalidInput(f"The seed {settings.seed} is too large. Give one below 2**63.")
    project_id = digest(request_id)

    def exists(connection: sa.Connection) -> bool:
        found = connection.scalar(sa.select(schema.projects.c.id).where(schema.projects.c.name == settings.name))
        if found and found != project_id:
            raise AlreadyExists(f"There is already a project {settings.name!r}. Open it, or choose another name.")
        return bool(found)

    with database.read() as connection:
        if exists(connection):
            return by_id(connection, project_id)
    encoder = prepare(learning)
    with database.write() as connection:
        if not exists(connection):
            connection.execute(
                schema.projects.insert().values(
                    id=project_id,
                    name=settings.name,
                    strategy=settings.strategy,
                    # With their defaults, so that a later release's defaults do not change the project.
                    strategy_options=vars(strategy),
                    learning=asdict(learning),
                    cells=settings.cells and asdict(settings.cells),
                    encoder=encoder,
                    patch_size_px=patch_size_px,
                    mpp=mpp,
                    seed=settings.seed,
                    quality_control=settings.quality_control,
                    pool_version=0,
                    created_at=time.time(),
                )
            )
            grades = settings.cells.counted_as(settings.classes) if settings.cells else []
            by_grade = [_GRADE_COLOURS[each] for each in grades] if len({*grades} - {""}) == len(grades) else []
            for position, name in enumerate(settings.classes):
                _insert_class(connection, project_id, position, name, by_grade[position] if by_grade else "")
        return by_id(connection, project_id)


def create_like(database: Database, request_id: str, other: Project, name: str) -> Project:
    same = {field: getattr(other, field) for field in Settings.__dataclass_fields__ if field not in ("name", "wishes")}
    project = create(
        database, request_id, Settings(name, wishes=other.learning.wishes(), **same), lambda _: other.encoder
    )
    with database.write() as connection:
        order_classes(connection, project, [other.classes[target] for target in other.order])
    return project


def delete(database: Database, store: ObjectStore, request_id: str, name: str) -> None:
    with database.write() as connection:
        if is_repeat(connection, request_id):
            return
        project_id = by_name(connection, name).id
        jobs = sa.select(schema.jobs.c.id).filter_by(project_id=project_id)
        connection.execute(schema.job_inputs.delete().where(schema.job_inputs.c.job_id.in_(jobs)))
        for table in reversed(schema.metadata.sorted_tables):
            if "project_id" in table.c:
                connection.execute(table.delete().filter_by(project_id=project_id))
        connection.execute(schema.projects.delete().filter_by(id=project_id))
    store.delete_below(f"projects/{project_id}")


def by_name(connection: sa.Connection, name: str) -> Project:
    row = connection.execute(sa.select(schema.projects).where(schema.projects.c.name == name)).one_or_none()
    if row is None:
        names = ", ".join(project.name for project in every(connection)) or "none yet"
        raise NotFound(f"There is no project {name!r}. This workspace has: {names}.")
    return _project(connection, row)


def by_id(connection: sa.Connection, project_id: str) -> Project:
    row = connection.execute(sa.select(schema.projects).filter_by(id=project_id)).one_or_none()
    if row is None:
        raise NotFound("The project has been deleted.")
    return _project(connection, row)


def every(connection: sa.Connection) -> list[Project]:
    rows = connection.execute(sa.select(schema.projects).order_by(schema.projects.c.created_at)).all()
    return [_project(connection, row) for row in rows]


def add_class(database: Database, request_id: str, project_name: str, name: str) -> None:
    with database.write() as connection:
        if not is_repeat(connection, request_id):
            project = by_name(connection, project_name)
            _check_class(name, project.classes)
            _insert_class(connection, project.id, len(project.classes), name)


def rename_class(database: Database, request_id: str, project_name: str, name: str, new_name: str) -> None:
    with database.write() as connection:
        if not is_repeat(connection, request_id):
            project = by_name(connection, project_name)
            if name not in project.classes:
                raise NotFound(f"There is no class {name!r}. The classes are: {', '.join(project.classes)}.")
            if project.strategy_options.get("normal_class") == name:
                options = {**project.strategy_options, "normal_class": new_name}
                update(connection, project.id, strategy_options=options)
            _check_class(new_name, [other for other in project.classes if other != name])
            connection.execute(
                schema.classes.update().filter_by(project_id=project.id, name=name).values(name=new_name)
            )


def order_classes(connection: sa.Connection, project: Project, names: Sequence[str]) -> None:
    if len(names) == 1 or len(set(names) & set(project.classes)) < len(names):
        raise InvalidInput(
            f"{list(names)} is not an order. Give two or more, once each, of: {', '.join(project.classes)}."
        )
    update(connection, project.id, order=[project.classes.index(name) for name in names])


def update(connection: sa.Connection, project_id: str, **values: object) -> None:
    connection.execute(schema.projects.update().filter_by(id=project_id).values(values))


def set_shares(connection: sa.Connection, project_id: str, second: float, repeat: float) -> None:
    if not (second >= 0 and repeat >= 0 and second + repeat <= 1):
        raise InvalidInput(
            f"Second reads of {second:.0%} and repeats of {repeat:.0%} cannot be. Give shares that are not negative, "
            "and together at most the whole."
        )
    update(connection, project_id, second_share=second, repeat_share=repeat)


def touch_pool(connection: sa.Connection, project_id: str) -> None:
    update(connection, project_id, pool_version=schema.projects.c.pool_version + 1)


def touch_split(connection: sa.Connection, project_id: str) -> None:
    touch_pool(connection, project_id)
    update(connection, project_id, split_version=schema.projects.c.pool_version)


def _check_class(name: str, others: Sequence[str]) -> None:
    if checked_name("A class's name", name) in (ARTIFACT, UNSURE):
        raise InvalidInput(f"{name} is an answer that every project has, and cannot be a class. Leave it out.")
    if name.casefold() in map(str.casefold, others):
        raise AlreadyExists(f"There is already a class {name!r}, in this or another letter case. Choose another name.")
    if len(others) >= MOST_CLASSES:
        raise InvalidInput(f"A project has at most {MOST_CLASSES} classes. Merge some, or use two projects.")


def _insert_class(connection: sa.Connection, project_id: str, position: int, name: str, colour: str = "") -> None:
    # Past the palette, hues a golden angle apart.
    channels = colorsys.hsv_to_rgb(position * 0.618034 % 1, 0.45 + 0.4 * (position % 2), 0.55 + 0.2 * (position % 3))
    usual = _COLOURS[position] if position < len(_COLOURS) else "#" + bytes(round(255 * c) for c in channels).hex()
    colour = colour or usual
    connection.execute(schema.classes.insert().values(project_id=project_id, id=position, name=name, colour=colour))


def _project(connection: sa.Connection, row: sa.Row[Any]) -> Project:
    classes = connection.execute(sa.select(schema.classes).filter_by(project_id=row.id).order_by("id")).all()
    return Project.from_record(
        row._asdict() | {"classes": [c.name for c in classes], "colours": [c.colour for c in classes]}
    )
