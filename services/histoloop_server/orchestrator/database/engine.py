"""Opens the database at the current format, and gives transactions. It is SQLite in a folder, or PostgreSQL."""

import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TypeVar

import sqlalchemy as sa

from histoloop.errors import Error, InvalidInput, Outage, SetupError, StorageFull
from histoloop.transport.embedded import DATABASE_FILE, identity
from histoloop_server import settings
from histoloop_server.observing.stages import timed
from histoloop_server.orchestrator.database import schema

Item = TypeVar("Item")

# PostgreSQL's advisory locks have numbers for names.
_WRITING, _SERVING = 0x4849_5301, 0x4849_5302
# So that neither side waits long for the other when its machine has gone.
_POSTGRES_DEFAULTS = {
    "connect_timeout": "5",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "keepalives_count": "3",
    "tcp_user_timeout": "30000",
}


def open_database(workspace: Path) -> "Database":
    """The one that the environment names, or else the folder's own."""
    if not (given := settings.text("DATABASE_URL")):
        return Database(workspace / DATABASE_FILE)
    try:
        if (url := sa.make_url(given)).get_backend_name() in ("postgresql", "postgres"):
            return Database(url.set(drivername="postgresql+psycopg", query={**_POSTGRES_DEFAULTS, **url.query}))
    except (sa.exc.ArgumentError, ValueError):
        pass
    raise SetupError("HISTOLOOP_DATABASE_URL is not of the form postgresql://user:password@host/database. Correct it.")


class Database:
    """Attributes:
    path: None for PostgreSQL.
    """

    def __init__(self, place: Path | sa.URL) -> None:
        self.path = place if isinstance(place, Path) else None
        self.url = sa.URL.create("sqlite", database=str(place)) if isinstance(place, Path) else place
        # An error's text would otherwise quote the rows.
        self._engine = sa.create_engine(
            self.url,
            pool_size=8,
            max_overflow=-1 if self.path else 32,
            hide_parameters=True,
            pool_pre_ping=not self.path,
        )
        self._reading = self._engine if self.path else self._engine.execution_options(isolation_level="REPEATABLE READ")
        if self.path:
            sa.event.listen(self._engine, "connect", _configure)
            sa.event.listen(self._engine, "begin", lambda connection: connection.exec_driver_sql("BEGIN"))
        self._writing = threading.Lock()
        try:
            with self._errors():
                self._engine.connect().close()
            self._identity = self.path and identity(self.path)
            self._migrate()
        except sa.exc.DatabaseError as error:
            advice = "Restore it from a backup." if self.path else "Check the user's rights."
            raise SetupError(f"{self} cannot be opened: {_first_line(error)}. {advice}") from error

    def __str__(self) -> str:
        return str(self.path or f"The database at {self.url.host}")

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        """One consistent view."""
        with self._errors(), self._reading.connect() as connection:
            yield connection

    @contextmanager
    def write(self) -> Iterator[sa.Connection]:
        """On disk when the block ends. Writers take turns, so what one has read stays true until it commits."""
        with self._errors(), timed("database write"), self._writing, self._engine.begin() as connection:
            if not self.path:
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_WRITING)))
            # SQLite would go on writing to a deleted file.
            elif identity(self.path) != self._identity:
                raise SetupError(
                    f"The workspace {self.path.parent} has been moved or deleted. Close it, and connect again."
                )
            yield connection

    def claim(self) -> None:
        """For this process alone to serve, for as long as it lives. A folder has a lock of its own."""
        if not self.path:
            with self._errors():
                self._claim = self._engine.connect().execution_options(isolation_level="AUTOCOMMIT")
                self._claim.execute(sa.text("SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 3"))
                if not self._claim.scalar(sa.select(sa.func.pg_try_advisory_lock(_SERVING))):
                    self._claim.close()
                    raise Outage(f"{self} has an orchestrator already, and can have only one. Stop the other.")

    def compact(self) -> None:
        """Rewrites the tables, so that deleted rows are no longer in their files."""
        with self._errors(), self._writing:
            if not self.path:
                with self._engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
                    connection.exec_driver_sql(f"VACUUM (FULL, ANALYZE) {', '.join(schema.metadata.tables)}")
                return
            with closing(sqlite3.connect(self.path, 60, isolation_level=None)) as own:
                own.execute("VACUUM")
                if own.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                    raise Outage(
                        f"{self} is being read by something else, such as a backup. Try again when it is done."
                    )

    def close(self) -> None:
        """No write gets through after this. One that tries waits for the process to end."""
        self._writing.acquire()
        self._engine.dispose()

    def explained(self, error: BaseException) -> Error | None:
        """If it is one of a database's that the user can act on."""
        cause = getattr(error, "orig", error)
        if (
            getattr(cause, "sqlite_errorname", "") in ("SQLITE_FULL", "SQLITE_IOERR_SHMSIZE")
            or getattr(cause, "sqlstate", "") == "53100"
        ):
            return StorageFull(
                f"{self} has no room on its disk. Nothing that was saved is lost: make room, then try again."
            )
        if self.path:
            return None
        if isinstance(error, sa.exc.OperationalError | sa.exc.InterfaceError | sa.exc.TimeoutError):
            return Outage(f"{self} does not answer ({_first_line(error)}).")
        if isinstance(error, sa.exc.DataError):
            return InvalidInput(f"The database cannot hold that value ({_first_line(error)}). Change it.")
        return None

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (sa.exc.SQLAlchemyError, sqlite3.Error) as error:
            if known := self.explained(error):
                raise known from error
            raise

    def _migrate(self) -> None:
        with self.write() as connection:
            version = None
            if sa.inspect(connection).has_table("alembic_version"):
                version = connection.scalar(sa.text("SELECT version_num FROM alembic_version"))
            if version == schema.FORMAT_VERSION:
                return
            if version is not None and int(version) > int(schema.FORMAT_VERSION):
                raise SetupError(
                    f"{self} has stored format {version}, and this histoloop knows formats up to "
                    f"{schema.FORMAT_VERSION}. Upgrade histoloop."
                )
            # Importing Alembic is a third of the start-up time.
            from alembic import command, config

            options = config.Config(attributes={"connection": connection})
            options.set_main_option("script_location", f"{__package__}:migrations")
            command.upgrade(options, "head")


def is_repeat(connection: sa.Connection, request_id: str) -> bool:
    """Whether this mutation has taken effect before. If not, it is recorded as part of the transaction."""
    if connection.scalar(sa.select(schema.requests.c.id).where(schema.requests.c.id == request_id)):
        return True
    connection.execute(schema.requests.insert().values(id=request_id))
    return False


def chunks(items: Sequence[Item], size: int = 2000) -> Iterator[Sequence[Item]]:
    """Runs short enough, by default, for an IN clause."""
    return (items[start : start + size] for start in range(0, len(items), size))


def _first_line(error: BaseException) -> str:
    return str(getattr(error, "orig", error)).strip().partition("\n")[0]


def _configure(connection: sqlite3.Connection, record: object) -> None:
    # The driver's own transactions would leave out reads and schema changes.
    connection.isolation_level = None
    for pragma in ("journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON", "busy_timeout=30000"):
        connection.execute(f"PRAGMA {pragma}")
