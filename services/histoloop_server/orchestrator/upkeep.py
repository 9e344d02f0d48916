"""Migration, backup and restoration. A backup is a workspace in a folder, so restoring and moving are one thing."""

import hashlib
import json
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from histoloop.errors import InvalidInput, NotFound
from histoloop.listing import Tree
from histoloop.transport.embedded import DATABASE_FILE, STORE_FOLDER
from histoloop_server import settings
from histoloop_server.orchestrator import uploads
from histoloop_server.orchestrator.database import schema
from histoloop_server.orchestrator.database.engine import Database
from histoloop_server.orchestrator.fan_out import in_order
from histoloop_server.orchestrator.frozen.predictor import Predictor
from histoloop_server.orchestrator.workspace import open_storage
from histoloop_server.storage.members import packed, unpacked
from histoloop_server.storage.store import FolderStore, ObjectStore

_MARK = "this-is-a-backup"
_TOP_FOLDERS = ("encoders", "images", "projects", "tiles", "uploads")
_AT_ONCE = 8
# Of images, by their project's id and their own.
_Members = dict[tuple[str, str], str]


@dataclass(frozen=True)
class _Storage:
    database: Database
    store: ObjectStore

    @classmethod
    def of_folder(cls, folder: Path) -> "_Storage":
        return cls(Database(folder / DATABASE_FILE), FolderStore(folder / STORE_FOLDER))

    def keys(self) -> set[str]:
        return {key for folder in _TOP_FOLDERS for key in self.store.keys(folder) if not key.endswith(".partial")}


def run(action: str, workspace: Path, folder: Path | None, slides: bool | None) -> str:
    """Gives JSON: what to say, and the figures."""
    workspace = workspace.expanduser().absolute()
    if action == "backup" and not settings.text("DATABASE_URL"):
        _check_workspace(workspace)
    workspace.mkdir(parents=True, exist_ok=True)
    own = _Storage(*open_storage(workspace))
    if folder is None:
        return json.dumps([f"{own.database} has format {schema.FORMAT_VERSION}.", {"format": schema.FORMAT_VERSION}])
    if (folder := folder.expanduser().absolute()).resolve() == workspace.resolve() and own.database.path:
        raise InvalidInput(f"{folder} is the workspace itself. Name another folder.")
    if action == "backup":
        done = _back_up(own, folder, slides)
    else:
        _check_workspace(folder)
        with own.database.read() as connection:
            _check_empty(own, connection)
        done = _copy(_Storage.of_folder(folder), own, not own.database.path if slides is None else slides, {})
    text = (
        f"Copied {done['projects']:,} projects, with {done['labels']:,} label events and {done['objects']:,} objects."
    )
    text += f" {own.database} was the {'source' if action == 'backup' else 'target'}."
    if done["in_place"]:
        text += (
            f" {done['in_place']:,} images are read in place, and were not copied. Where their files are not, add them "
            "again; their labels are kept."
        )
    if done["missing"]:
        raise NotFound(
            f"{text} But {done['missing']:,} objects that the database refers to are missing from the source. If "
            "something was being deleted, run this again; otherwise copy them in from an earlier backup's objects/."
        )
    return json.dumps([text, done])


def _check_workspace(folder: Path) -> None:
    if not (folder / DATABASE_FILE).is_file():
        raise NotFound(f"{folder} is neither a workspace nor a finished backup, as it has no {DATABASE_FILE}.")


def _check_empty(target: _Storage, connection: sa.Connection) -> None:
    if connection.scalar(sa.select(schema.projects.c.id).limit(1)):
        raise InvalidInput(
            f"{target.database} has projects, which restoring would lose. Restore into an empty workspace."
        )


def _back_up(source: _Storage, folder: Path, slides: bool | None) -> dict[str, int]:
    """The database is swapped in last, so an interrupted backup leaves the one before it whole."""
    folder.mkdir(parents=True, exist_ok=True)
    if any(each.name != "lost+found" for each in folder.iterdir()) and not (folder / _MARK).exists():
        raise InvalidInput(f"{folder} is neither empty nor an earlier backup. Name a new folder.")
    earlier = _earlier_members(source, folder) if (folder / DATABASE_FILE).exists() else {}
    (folder / _MARK).touch()
    if slides is not None:
        (folder / _MARK).write_text("with slides" * slides)
    slides = bool((folder / _MARK).read_text())
    for old in folder.glob("unfinished.sqlite*"):
        old.unlink()
    target = _Storage(Database(unfinished := folder / "unfinished.sqlite"), FolderStore(folder / STORE_FOLDER))
    done = _copy(source, target, slides, earlier)
    with target.database.read() as connection:
        kept = source.keys() | _referred_to(connection)
    target.database.close()
    for old in folder.glob(f"{DATABASE_FILE}-*"):
        old.unlink()
    unfinished.replace(folder / DATABASE_FILE)
    # So an erased patient leaves the backup too.
    for key in target.keys() - kept:
        target.store.delete(key)
        with suppress(OSError):
            os.removedirs((folder / STORE_FOLDER / key).parent)
    return done


def _earlier_members(source: _Storage, folder: Path) -> _Members:
    """Raises unless the backup is of that source."""
    backup, ids = _Storage.of_folder(folder).database, sa.select(schema.projects.c.id)
    with backup.read() as old, source.database.read() as new:
        if (known := set(old.scalars(ids))) and known.isdisjoint(new.scalars(ids)):
            raise InvalidInput(
                f"{source.database} has none of the projects in {folder}, which updating would lose. Name a new folder."
            )
        members = {(row.project_id, row.id): row.members for row in old.execute(schema.images.select())}
    backup.close()
    return members


def _referred_to(connection: sa.Connection) -> set[str]:
    """The objects that cannot be made again from what the database holds."""
    keys = {key for each in connection.scalars(sa.select(schema.images.c.members)) for key in unpacked(each).values()}
    for column in (
        schema.parts.c.shard_key,
        schema.images.c.region_key,
        schema.manifest_rows.c.region_key,
        schema.draws.c.key,
        schema.cell_models.c.weights_key,
    ):
        keys.update(connection.scalars(sa.select(column).distinct()))
    for record in connection.scalars(sa.select(schema.frozen_models.c.predictor)):
        keys.update(Predictor.from_record(record).objects().values())
    return {key for key in keys if key and "://" not in key}


def _copy(source: _Storage, target: _Storage, slides: bool, earlier: _Members) -> dict[str, int]:
    """Objects never change, so they are copied before the database is read, and any new ones again after."""
    _copy_objects(source, target)
    copied = _copy_slides(source, target, earlier) if slides else {}
    with source.database.read() as reading, target.database.write() as writing:
        _check_empty(target, writing)
        for table in schema.metadata.sorted_tables:
            _copy_table(table, reading, writing)
        for (project_id, image_id), members in copied.items():
            writing.execute(
                schema.images.update()
                .filter_by(project_id=project_id, id=image_id)
                .values(members=members, modified_ns=0)
            )
        writing.execute(schema.jobs.update().filter_by(state="running").values(state="cancelled"))
        if not target.database.path:
            last = sa.select(sa.func.coalesce(sa.func.max(schema.label_events.c.id), 1)).scalar_subquery()
            writing.execute(sa.select(sa.func.setval(sa.func.pg_get_serial_sequence("label_events", "id"), last)))
        objects = _copy_objects(source, target)
        counts = {
            "projects": schema.projects.select(),
            "labels": schema.label_events.select(),
            "in_place": schema.images.select().filter_by(members=""),
        }
        done = {
            name: writing.execute(sa.select(sa.func.count()).select_from(rows.subquery())).scalar_one()
            for name, rows in counts.items()
        }
        missing = _referred_to(writing) - target.keys()
    return done | {"objects": objects, "missing": len(missing)}


def _copy_table(table: sa.Table, reading: sa.Connection, writing: sa.Connection) -> None:
    if table is schema.leases:
        return
    # An empty workspace may have tokens, requests, embeddings and an audit log of its own, which stay.
    key, query = list(table.primary_key), table.select()
    there = {tuple(row) for row in writing.execute(sa.select(*key))}
    if table is schema.audit_events:
        query = sa.select(*(column for column in table.c if not column.primary_key)).order_by(*key)
    for rows in reading.execute(query.execution_options(yield_per=500)).mappings().partitions():
        if new := [dict(row) for row in rows if tuple(row.get(column.name) for column in key) not in there]:
            writing.execute(table.insert(), new)


def _copy_objects(source: _Storage, target: _Storage) -> int:
    def copy(key: str) -> None:
        # It may have been deleted since it was listed.
        with suppress(NotFound, FileNotFoundError), source.store.local_path(key).open("rb") as file:
            target.store.write(key, file)

    with in_order(copy, sorted((keys := source.keys()) - target.keys()), lambda: _AT_ONCE) as done:
        list(done)
    return len(keys)


def _copy_slides(source: _Storage, target: _Storage, earlier: _Members) -> _Members:
    """Those that are read in place. One that has changed or gone keeps its earlier copy."""
    tree = Tree()

    def copy(row: sa.Row[Any]) -> str:
        with suppress(FileNotFoundError, PermissionError):
            if ((state := Path(row.path).stat()).st_size, state.st_mtime_ns) == (row.size_bytes, row.modified_ns):
                return packed({name: keep(row.project_id, Path(path)) for name, path in tree.members(row.path).items()})
        return earlier.get((row.project_id, row.id), "")

    def keep(project_id: str, path: Path) -> str:
        with path.open("rb") as file:
            if not target.store.exists(
                key := uploads.key_of(project_id, hashlib.file_digest(file, "sha256").hexdigest())
            ):
                file.seek(0)
                target.store.write(key, file)
        return key

    with source.database.read() as connection:
        rows = connection.execute(schema.images.select().filter_by(members="", retired=False)).all()
    with in_order(copy, rows, lambda: _AT_ONCE) as found:
        return {(row.project_id, row.id): members for row, members in zip(rows, found, strict=True) if members}
