"""All that the database holds of a patient."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, TypeVar

import sqlalchemy as sa

from histoloop.listing import file_name
from histoloop_server.orchestrator import images, manifest, projects
from histoloop_server.orchestrator.cases import case_key
from histoloop_server.orchestrator.database import schema
from histoloop_server.orchestrator.images import Image
from histoloop_server.orchestrator.jobs import listing, records
from histoloop_server.orchestrator.jobs.records import Input, Job
from histoloop_server.storage.store import ObjectStore

Key = TypeVar("Key")
Sets = dict[str, set[Key]]


@dataclass
class Traces:
    """Attributes:
    images: By their ids; those that were only predicted, or have left a pool, too.
    cuts: Each image's id and cut's, by the encoder's id.
    rows: With `cases`, their keys by the project's id.
    inputs: Their positions, by the job's id. A job whose paths name the patient may have none.
    entries: Of ledgers.
    project_ids: With an empty one for jobs that have no project.
    """

    images: dict[str, list[Image]] = field(default_factory=lambda: defaultdict(list))
    cuts: Sets[tuple[str, str]] = field(default_factory=lambda: defaultdict(set))
    rows: Sets[str] = field(default_factory=lambda: defaultdict(set))
    cases: Sets[str] = field(default_factory=lambda: defaultdict(set))
    inputs: Sets[int] = field(default_factory=lambda: defaultdict(set))
    entries: list[sa.Row[Any]] = field(default_factory=list)
    project_ids: set[str] = field(default_factory=set)

    def is_ordered(self, path: str) -> bool:
        return any(row.path_part and row.path_part in path.replace("\\", "/").split("/") for row in self.entries)


def find(connection: sa.Connection, store: ObjectStore, patient: str, named_in: str) -> Traces:
    """`named_in` is the id of the project whose manifest says who that is; or empty for all."""
    every, traces, case = {each.id: each for each in projects.every(connection)}, Traces(), case_key("", patient)
    manifests = {project_id: manifest.read(connection, project_id) for project_id in [*every, ""]}

    def row_of(project_id: str, image: Image | None, path: str) -> manifest.Row | None:
        return manifests[project_id].get(image.row_key if image else "") or manifests[project_id].row_of(path)

    def is_named(project_id: str, source: str, image: Image | None, path: str) -> bool:
        row = row_of(project_id, image, path)
        return named_in in ("", project_id) and (
            case_key("", row.patient) == case if row and row.patient else source == patient
        )

    def everywhere() -> Iterator[tuple[str, str, Image]]:
        """Each image with its project's id and its encoder's."""
        for project in every.values():
            yield from ((project.id, project.cut.encoder_id, image) for image in images.every(connection, project.id))
        for job, item in _inputs(connection):
            if item.image:
                yield job.project_id or "", job.cut.encoder_id, item.image

    for project_id, rows in manifests.items():
        if named_in in ("", project_id):
            traces.rows[project_id] = {
                key for key, row in rows.items() if row.patient and case_key("", row.patient) == case
            }
    pooled = [(project_id, image) for project_id in every for image in images.every(connection, project_id)]
    predicted = [(job.project_id or "", item.image) for job, item in _inputs(connection) if item.image]
    in_pools, in_jobs = (
        {image.file.id for project_id, image in found if is_named(project_id, image.source, image, image.file.path)}
        for found in (pooled, predicted)
    )
    # A file that was only predicted may just share its name with one of the patient's. Its own project knows better.
    of_others = {
        image.file.id
        for project_id, image in pooled
        if (row := row_of(project_id, image, image.file.path)) and row.patient and case_key("", row.patient) != case
    }
    entries = sa.select(*schema.ledger.primary_key, schema.ledger.c.path_part).filter_by(patient=patient)
    traces.entries = [row for row in connection.execute(entries) if patient and named_in in ("", row.project_id)]
    traces.project_ids |= {row.project_id for row in traces.entries}
    ordered = {image.file.id for _, image in pooled + predicted if traces.is_ordered(image.file.path)}
    ids = in_pools | ordered | (in_jobs - of_others)
    for project_id, encoder_id, image in everywhere():
        if image.file.id in ids:
            traces.images[image.file.id].append(image)
            traces.cuts[encoder_id].add((image.file.id, image.cut_id))
            traces.project_ids.add(project_id)
            traces.cases[project_id].add(case_key(image.file.id, ""))
            traces.rows[project_id] |= {row.key} if (row := row_of(project_id, image, image.file.path)) else set()
    for project_id, keys in traces.rows.items():
        rows = manifests[project_id]
        staying = {case_key("", row.patient) for key, row in rows.items() if key not in keys}
        traces.cases[project_id] |= {case_key("", rows[key].patient) for key in keys} - staying
        traces.project_ids |= {project_id} if keys else set()

    for job in _jobs(connection):
        if (positions := _named_inputs(connection, store, job, manifests[job.project_id or ""], traces)) is not None:
            traces.inputs[job.id] = positions
            traces.project_ids.add(job.project_id or "")
    return traces


def _named_inputs(
    connection: sa.Connection, store: ObjectStore, job: Job, rows: manifest.Manifest, traces: Traces
) -> set[int] | None:
    """None unless something in the job names the patient."""
    known = [image for own in traces.images.values() for image in own]
    paths, keys = {image.file.path for image in known}, traces.rows[job.project_id or ""]

    def is_patients(path: str) -> bool:
        return path in paths or traces.is_ordered(path) or bool((row := rows.row_of(path)) and row.key in keys)

    items = records.inputs(connection, job.id, None, 0, None)
    own = [i for i in items if (i.image.file.id in traces.images if i.image else is_patients(i.path or i.source))]
    # A slide's photographs and other files have no image, and are said to belong to it.
    endings = tuple(f" {file_name(item.path or item.source)}." for item in own)
    own += [item for item in items if item.image is None and item.message.endswith(endings)]
    given = [source.path for source in job.sources if source.path]
    given += [each.path for source in job.sources for each in listing.listed(store, source)]
    is_named = own or any(map(is_patients, given)) or any(image.source in job.error for image in known)
    return {item.position for item in own} if is_named else None


def _jobs(connection: sa.Connection) -> list[Job]:
    return records.newest(connection, None, 0, None)


def _inputs(connection: sa.Connection) -> Iterator[tuple[Job, Input]]:
    for job in _jobs(connection):
        yield from ((job, item) for item in records.inputs(connection, job.id, None, 0, None))
