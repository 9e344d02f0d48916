"""Decides what becomes of each file that a job has probed, and keeps the pool in step with that."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import sqlalchemy as sa

from histoloop.errors import UnreadableFile
from histoloop_server.image_file import ImageFile
from histoloop_server.orchestrator import cases, images, labels, projects
from histoloop_server.orchestrator.cells import fields
from histoloop_server.orchestrator.database import schema
from histoloop_server.orchestrator.images import Image
from histoloop_server.orchestrator.jobs import records
from histoloop_server.orchestrator.jobs.records import Input, Job
from histoloop_server.orchestrator.jobs.scale import scaled_image
from histoloop_server.orchestrator.retirement import retire
from histoloop_server.storage.members import BUCKET_SCHEME


@dataclass(frozen=True)
class Work:
    """One image, and the inputs that have its content."""

    image: Image
    items: list[Input]


class Admission:
    def __init__(self, job: Job) -> None:
        self._job = job
        self.pool_id = job.project_id if job.kind == "add" else None

    def admit(self, connection: sa.Connection, run: Sequence[Input], files: Sequence[ImageFile | str]) -> list[Work]:
        """Settles the files that are unreadable or have been seen before, and gives the rest."""
        settled: list[Input] = []
        work: dict[tuple[str, str], Work] = {}
        ids = [file.id for file in files if isinstance(file, ImageFile)]
        known = images.find(connection, self._job.project_id, ids) if self._job.project_id else {}
        with_patient = self._rows_with_patient(connection)
        # Of copies, one that the manifest describes leads.
        for item, file in sorted(zip(run, files, strict=True), key=lambda pair: not pair[0].row_key):
            try:
                if isinstance(file, str):
                    raise UnreadableFile(file)
                if file.path != item.path and records.has_path(connection, self._job.id, file.path):
                    settled.append(replace(item, outcome="duplicate", message=f"It is part of {Path(file.path).name}."))
                    continue
                old = known.get(file.id)
                image = scaled_image(item, file, old, self._job.cut)
                if old and (repeat := self._as_repeat(connection, item, image, old)):
                    settled.append(repeat)
                    continue
                if with_patient is not None and image.row_key not in with_patient:
                    raise UnreadableFile(
                        "It has no patient, and this project holds patients out. Add it with a manifest that gives one."
                    )
                first = work.setdefault((file.id, "" if self.pool_id else image.cut_id), Work(image, []))
                self._check_copy(connection, image, first.image)
                first.items.append(item)
            except UnreadableFile as error:
                settled.append(item.failed(str(error)))
        records.settle(connection, self._job.id, settled)
        return list(work.values())

    def begin(self, connection: sa.Connection, image: Image) -> None:
        """Pools a slide, so that its patches can be labelled as soon as each shard is stored."""
        if self.pool_id is None:
            return
        old, cell = images.find(connection, self.pool_id, [image.file.id]).get(image.file.id), self._job.cut.cell
        is_rescaled = old is not None and cell(old.file) != cell(image.file)
        if is_rescaled and (
            any(patch.image_id == image.file.id for patch in labels.read(connection, self.pool_id).agreed)
            or fields.image_has_saved(connection, self.pool_id, image.file.id)
        ):
            raise UnreadableFile(
                "It is in the project at another scale, with labels that this one would orphan. Undo them, or add "
                "it to a new project."
            )
        images.put(connection, self.pool_id, [image])

    def finish(self, connection: sa.Connection, work: Sequence[Work]) -> None:
        settled = []
        for each in work:
            # A pool holds a patch once, but every file that is predicted gets its rows.
            same = f"It has the same content as {each.image.source}."
            settled += [
                item.repeats(each.image, same) if number and self.pool_id else item.done(each.image)
                for number, item in enumerate(each.items)
            ]
        if self.pool_id:
            images.put(connection, self.pool_id, [replace(each.image, complete=True) for each in work])
            self._retire_overwritten(connection, self.pool_id, [each.image.file for each in work])
        records.settle(connection, self._job.id, settled)

    def abandon(self, connection: sa.Connection, work: Work, cause: str) -> None:
        image_id = work.image.file.id
        pooled = images.find(connection, self.pool_id, [image_id]).get(image_id) if self.pool_id else None
        if self.pool_id and pooled and not pooled.complete:
            if labels.image_has_events(connection, self.pool_id, image_id):
                cause += " The part that was read stays in the pool, as it has labels."
            else:
                images.remove(connection, self.pool_id, [image_id])
        records.settle(connection, self._job.id, [item.failed(cause) for item in work.items])

    def _rows_with_patient(self, connection: sa.Connection) -> set[str] | None:
        """None unless every image must have one."""
        if self.pool_id is None or projects.by_id(connection, self.pool_id).cases_by != "patient":
            return None
        rows = schema.manifest_rows.c
        return set(connection.scalars(sa.select(rows.key).where(rows.project_id == self.pool_id, rows.patient != "")))

    def _as_repeat(self, connection: sa.Connection, item: Input, image: Image, old: Image) -> Input | None:
        """None if the pool's image is unfinished, or is to be cut anew."""
        if self.pool_id is None:
            return None
        in_place = _is_in_place(old.file, image.file)
        if in_place and image.file.path != old.file.path:
            self._check_copy(connection, image, old)
        if not old.complete or old.retired or image.cut_id != old.cut_id:
            return None
        kept = replace(image, patches=old.patches, complete=True)
        if in_place:
            kept = replace(
                kept, source=old.source, file=replace(old.file, mpp_x=image.file.mpp_x, mpp_y=image.file.mpp_y)
            )
        if kept != old:
            images.put(connection, self.pool_id, [kept])
        return item.repeats(
            kept, f"It is in the project already, {'as' if in_place else 'and has moved from'} {old.source}."
        )

    def _retire_overwritten(self, connection: sa.Connection, pool_id: str, files: Sequence[ImageFile]) -> None:
        """What these files used to hold can no longer be shown. Of that, only the labelled patches stay."""
        current = {file.path: file.id for file in files}
        for old in images.at_paths(connection, pool_id, list(current)):
            if old.file.id != current[old.file.path]:
                cases.inherit(connection, pool_id, old.file.id, current[old.file.path])
                retire(connection, pool_id, old)

    def _check_copy(self, connection: sa.Connection, copy: Image, original: Image) -> None:
        if self.pool_id and copy.row_key and original.row_key not in ("", copy.row_key):
            rows = schema.manifest_rows.c
            query = sa.select(rows.patient, rows.label, rows.mpp).filter_by(project_id=self.pool_id).distinct()
            if len(connection.execute(query.where(rows.key.in_([copy.row_key, original.row_key]))).all()) > 1:
                raise UnreadableFile(
                    f"It has the same content as {original.source}, but the manifest gives the two different patients, "
                    "labels or scales. One is probably a mislabelled copy: check them."
                )


def _is_in_place(file: ImageFile, copy: ImageFile) -> bool:
    if file.members:
        # An upload stays. An object in a bucket may have been moved or replaced, which only reading it would tell.
        return not file.path.startswith(BUCKET_SCHEME) or file == copy
    try:
        state = Path(file.path).stat()
    except OSError:
        return False
    return (state.st_size, state.st_mtime_ns) == (file.size_bytes, file.modified_ns)
