"""Opens the database at the current format, and gives transactions."""

import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import sqlalchemy as sa

from histoloop.errors import SetupError
from histoloop.transport.embedded import identity
from histoloop_server.orchestrator.database import schema

Item = TypeVar("Item")


class Database:
    def __init__(self, path: Path) -> None:
        self._engine = sa.create_engine(sa.URL.create("sqlite", database=str(path)), pool_size=8, max_overflow=-1)
        sa.event.listen(self._engine, "connect", _configure)
        sa.event.listen(self._engine, "begin", lambda connection: connection.exec_driver_sql("BEGIN"))
        self._writing = threading.Lock()
        self._path = path
        try:
            self._engine.connect().close()
            self._identity = identity(path)
            self._migrate(path)
        except sa.exc.DatabaseError as error:
            raise SetupError(f"{path} cannot be opened: {error.orig}. Restore it from a backup.") from error

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        """One consistent view."""
        with self._engine.connect() as connection:
            yield connection

    @contextmanager
    def write(self) -> Iterator[sa.Connection]:
        """On disk when the block ends. Writers take turns, so what one has read stays true until it commits."""
        with self._writing, self._engine.begin() as connection:
            # SQLite would go on writing to a deleted file.
            if identity(self._path) != self._identity:
                raise SetupError(
                    f"The workspace {self._path.parent} has been moved or deleted. Close it, and connect again."
                )
            yield connection

    def close(self) -> None:
        """No write gets through after this. One that tries waits for the process to end."""
        self._writing.acquire()
        self._engine.dispose()

    def _migrate(self, path: Path) -> None:
        with self.write() as connection:
            version = None
            if sa.inspect(connection).has_table("alembic_version"):
                version = connection.scalar(sa.text("SELECT version_num FROM alembic_version"))
            if version == schema.FORMAT_VERSION:
                return
            if version is not None and int(version) > int(schema.FORMAT_VERSION):
                raise SetupError(
                    f"{path.parent} has stored format {version}, and this histoloop knows formats up to "
                    f"{schema.FORMAT_VERSION}. Upgrade histoloop."
                )
            # Importing Alembic is a third of the start-up time.
            from alembic import command, config

            settings = config.Config(attributes={"connection": connection})
            settings.set_main_option("script_location", f"{__package__}:migrations")
            command.upgrade(settings, "head")


def is_repeat(connection: sa.Connection, request_id: str) -> bool:
    """Whether this mutation has taken effect before. If not, it is recorded as part of the transaction."""
    if connection.scalar(sa.select(schema.requests.c.id).where(schema.requests.c.id == request_id)):
        return True
    connection.execute(schema.requests.insert().values(id=request_id))
    return False


def chunks(items: Sequence[Item], size: int = 2000) -> Iterator[Sequence[Item]]:
    """Runs short enough, by default, for an IN clause."""
    return (items[start : start + size] for start in range(0, len(items), size))


def _configure(connection: sqlite3.Connection, record: object) -> None:
    # The driver's own transactions would leave out reads and schema changes.
    connection.isolation_level = None
    for pragma in ("journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON", "busy_timeout=30000"):
        connection.execute(f"PRAGMA {pragma}")
