"""The erasure itself. The database changes in one transaction, and a sweep that may be repeated does the rest."""

import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict, replace

import numpy as np
import sqlalchemy as sa

from histoloop.errors import NotFound
from histoloop.records import Erasure
from histoloop_server.orchestrator import projects
from histoloop_server.orchestrator.cells import detectors
from histoloop_server.orchestrator.database import schema
from histoloop_server.orchestrator.database.engine import chunks
from histoloop_server.orchestrator.erasure import frozen, traces
from histoloop_server.orchestrator.erasure.sweep import finish_erasures
from histoloop_server.orchestrator.erasure.traces import Traces
from histoloop_server.orchestrator.frozen import records as models
from histoloop_server.orchestrator.jobs import records
from histoloop_server.orchestrator.jobs.runner import Jobs
from histoloop_server.orchestrator.loop.state import ProjectStates
from histoloop_server.orchestrator.workspace import Workspace
from histoloop_server.storage.store import digest
from histoloop_server.storage.tensors import read_arrays, write_arrays


def erase(states: ProjectStates, jobs: Jobs, erasure_id: str, patient: str, named_in: str, dry_run: bool) -> Erasure:
    workspace, unknown = (
        states.workspace,
        f"No manifest has a patient {patient!r}, and no image without a patient has that source.",
    )
    if dry_run:
        report, found, _ = _survey(workspace, patient, named_in)
        if found.project_ids:
            return report
        with workspace.database.read() as connection:
            left = _unused_images(connection)
        advice = f" {len(left):,} images belong to no project any more. Any erasure deletes them."
        raise NotFound(unknown + advice * bool(left))
    with jobs.none_running(), ExitStack() as held:
        with workspace.database.read() as connection:
            earlier = connection.scalar(sa.select(schema.erasures.c.report).filter_by(id=erasure_id))
            project_ids = [project.id for project in projects.every(connection)]
        for project_id in project_ids:
            held.enter_context(states.still(project_id))
        finish_erasures(states)
        if earlier:
            return Erasure(**earlier)
        report, found, flagged = _survey(workspace, patient, named_in)
        pruned = [(each, frozen.without_patient(workspace, each, found)) for each in flagged]
        with workspace.database.read() as connection:
            gone = _unused_images(connection) | set(found.images)
        if not (found.project_ids or gone):
            raise NotFound(unknown)
        packs = _repacked(workspace, gone)
        with workspace.database.write() as connection:
            _delete_rows(connection, found, gone, packs)
            for old, new in pruned:
                models.remove(connection, old.predictor)
                models.add(connection, new)
            swept = (found.project_ids | {each.predictor.project.id for each in flagged}) - {""}
            record = {"project_ids": sorted(swept), "report": asdict(replace(report, files=[]))}
            connection.execute(
                schema.erasures.insert().values(id=erasure_id, **record, is_swept=False, created_at=time.time())
            )
        finish_erasures(states)
    if not found.project_ids:
        raise NotFound(f"{unknown} The {len(gone):,} images that belonged to no project have been deleted.")
    return report


def _survey(workspace: Workspace, patient: str, named_in: str) -> tuple[Erasure, Traces, list[models.Frozen]]:
    with workspace.database.read() as connection:
        found, events = traces.find(connection, workspace.store, patient, named_in), schema.label_events.c
        counting = sa.select(sa.func.count()).where(events.kind != "undo")
        labels = sum(
            connection.execute(counting.where(events.image_id.in_(some))).scalar_one()
            for some in chunks([*found.images])
        )
        saved = schema.fields.c
        labels += sum(
            connection.execute(
                sa.select(sa.func.count(saved.id.distinct())).where(saved.state != "proposed", saved.image_id.in_(some))
            ).scalar_one()
            for some in chunks([*found.images])
        )
        taught = [f"{project}: {each.name}" for project, each in detectors.taught_by(connection, found.images)]
        names = [project.name for project in projects.every(connection) if project.id in found.project_ids]
    flagged = frozen.affected(workspace, found)
    report = Erasure(
        projects=names,
        images=len(found.images),
        labels=labels,
        manifest_rows=sum(map(len, found.rows.values())),
        orders=sum(row.kind == "order" for row in found.entries),
        jobs=len(found.inputs),
        models=[f"{project}: {each.card.name}" for project, each in flagged] + taught,
        files=sorted({image.file.path for own in found.images.values() for image in own}),
    )
    return report, found, [each for _, each in flagged]


def _unused_images(connection: sa.Connection) -> set[str]:
    """Those that a deleted project or a stopped job left. Nothing says whose they are, so they may be the patient's."""
    used = sa.union(sa.select(schema.images.c.id), sa.select(schema.job_inputs.c.image_id))
    return set(connection.scalars(sa.select(schema.parts.c.image_id))) - set(connection.scalars(used))


def _repacked(workspace: Workspace, image_ids: set[str]) -> dict[str, str]:
    """For each shard that those tiles share with others, the key of a copy in which their rows are blank."""
    parts, blank = schema.parts.c, dict[str, list[int]]()
    with workspace.database.read() as connection:
        for some in chunks(sorted(image_ids)):
            query = sa.select(parts.shard_key, parts.first_row).where(
                parts.image_id.in_(some), parts.shard_key.startswith("tiles/")
            )
            for key, row in connection.execute(query):
                blank.setdefault(key, []).append(row)
    copies = {key: f"tiles/{digest(key, sorted(rows))}.safetensors" for key, rows in blank.items()}
    for key, rows in blank.items():
        shard = {name: array.copy() for name, array in read_arrays(workspace.store, key).items()}
        shard["embeddings"][rows] = shard["quality"][rows] = shard["turned"][np.isin(shard["turned_rows"], rows)] = 0
        write_arrays(workspace.store, copies[key], shard)
    return copies


def _delete_rows(connection: sa.Connection, found: Traces, image_ids: set[str], packs: Mapping[str, str]) -> None:
    def delete(column: sa.Column[object], values: Sequence[object], **where: str) -> None:
        for some in chunks(values):
            connection.execute(column.table.delete().filter_by(**where).where(column.in_(some)))

    events, ids = schema.label_events.c, sorted(image_ids)
    for some in chunks(ids):
        # An import is named after its file, and that after its slide.
        for work in (events, schema.fields.c):
            of_patient = schema.imports.c.id.in_(sa.select(work.request_id).where(work.image_id.in_(some)))
            connection.execute(schema.imports.update().where(of_patient).values(name="(erased)"))
    detectors.flag(connection, image_ids)
    for column in (events.image_id, schema.fields.c.image_id, schema.images.c.id, schema.parts.c.image_id):
        delete(column, ids)
    for row in found.entries:
        connection.execute(schema.ledger.delete().filter_by(project_id=row.project_id, kind=row.kind, key=row.key))
    for old, new in packs.items():
        connection.execute(schema.parts.update().filter_by(shard_key=old).values(shard_key=new))
    for job_id, positions in found.inputs.items():
        delete(schema.job_inputs.c.position, sorted(positions), job_id=job_id)
        records.strike_out(connection, records.get(connection, job_id))
    for project in (each for each in projects.every(connection) if each.id in found.project_ids):
        delete(schema.manifest_rows.c.key, sorted(found.rows[project.id]), project_id=project.id)
        delete(schema.cases.c.key, sorted(found.cases[project.id]), project_id=project.id)
        # Drafts hold the patient's vectors, and networks have learnt the pixels. Both are fitted again when needed.
        for table in (schema.leases, schema.models, schema.networks):
            connection.execute(table.delete().filter_by(project_id=project.id))
        unpinned = schema.jobs.update().filter_by(project_id=project.id).where(schema.jobs.c.state != "succeeded")
        connection.execute(
            unpinned.where(~schema.jobs.c.model_id.in_(sa.select(schema.frozen_models.c.folder_id))).values(
                model_id=None, predictor=None
            )
        )
        projects.touch_pool(connection, project.id)
