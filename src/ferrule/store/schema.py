"""Brings a database up to date. Alembic is imported only when there is a migration to run."""

from __future__ import annotations

import sqlite3
import threading
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from ferrule.core.errors import ConfigError

if TYPE_CHECKING:
    from sqlalchemy import Connection

MIGRATIONS = Path(__file__).parent / "migrations"
_ALEMBIC = threading.Lock()
"""Its `op` is one for the whole process."""


def revisions() -> list[str]:
    """Each migration's file name starts with its revision, and they form one line."""
    return sorted(file.name.partition("_")[0] for file in (MIGRATIONS / "versions").glob("[0-9]*.py"))


def is_current(found: str | None, where: object) -> bool:
    known = revisions()
    if found is not None and found not in known:
        raise ConfigError(f"{where} was written by a newer ferrule (format {found}). Upgrade ferrule.")
    return found == known[-1]


def run_migrations(connection: Connection) -> None:
    """Inside the caller's transaction, which keeps other processes out."""
    from alembic.operations import Operations
    from alembic.runtime.migration import MigrationContext
    from alembic.script import ScriptDirectory

    scripts = ScriptDirectory(MIGRATIONS)
    steps = {"fn": lambda current, _: scripts._upgrade_revs("head", current)}
    context = MigrationContext.configure(connection, opts=steps)
    with _ALEMBIC, Operations.context(context):
        context.run_migrations()


def upgrade(path: Path) -> None:
    with closing(sqlite3.connect(path, timeout=10)) as connection:
        # A restored copy has no write-ahead log, and without one any reader would make a commit fail.
        if is_current(_revision_of(connection), path) and _has_log(connection):
            return

    from filelock import FileLock

    with FileLock(f"{path}.lock"):
        _migrate(path)


def _revision_of(connection: sqlite3.Connection) -> str | None:
    if not connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'alembic_version'").fetchall():
        return None
    return str(connection.execute("SELECT max(version_num) FROM alembic_version").fetchone()[0])


def _has_log(connection: sqlite3.Connection) -> bool:
    return bool(connection.execute("PRAGMA journal_mode").fetchone()[0] == "wal")


def _migrate(path: Path) -> None:
    import sqlalchemy

    with closing(sqlite3.connect(path, timeout=30, isolation_level=None)) as raw:
        raw.execute("PRAGMA journal_mode = WAL")
        # sqlite3 opens no transaction for DDL, and a migration that is cut off must leave nothing behind.
        engine = sqlalchemy.create_engine("sqlite://", creator=lambda: raw, poolclass=sqlalchemy.StaticPool)
        try:
            with engine.begin() as connection:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
                run_migrations(connection)
        except sqlalchemy.exc.DBAPIError as error:
            raise sqlite3.OperationalError(str(error.orig)) from None
