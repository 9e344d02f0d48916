import sqlite3
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

import histoloop
from histoloop_server.orchestrator.database import schema
from histoloop_server.orchestrator.database.engine import Database


def test_the_migrations_build_the_schema(tmp_path):
    with Database(tmp_path / "odd ?#% name.sqlite").read() as connection:
        context = MigrationContext.configure(connection)
        assert context.get_current_revision() == schema.FORMAT_VERSION
        assert compare_metadata(context, schema.metadata) == []
        assert connection.exec_driver_sql("PRAGMA synchronous").scalar() == 2


def test_a_workspace_from_a_later_release_is_refused(tmp_path):
    Database(tmp_path / "histoloop.sqlite").close()
    with closing(sqlite3.connect(tmp_path / "histoloop.sqlite")) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = '999'")
    with pytest.raises(histoloop.SetupError, match=r"format 999.*Upgrade histoloop"):
        histoloop.connect(tmp_path)


def test_a_damaged_database_is_named(tmp_path):
    (tmp_path / "histoloop.sqlite").write_bytes(b"not a database" * 100)
    with pytest.raises(histoloop.SetupError, match=r"histoloop\.sqlite cannot be opened"):
        histoloop.connect(tmp_path)
