"""Brings a database up to date. Alembic is imported only when there is a migration to run."""

from __future__ import annotations

import sqlite3
from contextlib import closing
from pathlib import Path

from ferrule.core.errors import ConfigError

MIGRATIONS = Path(__file__).parent / "migrations"


def revisions() -> list[str]:
    """Each migration's file name starts with its revision, and they form one line."""
    return sorted(file.name.partition("_")[0] for file in (MIGRATIONS / "versions").glob("[0-9]*.py"))


def upgrade(path: Path) -> None:
    known, found = revisions(), _revision_of(path)
    if found == known[-1]:
        return
    if found is not None and found not in known:
        raise ConfigError(f"{path} was written by a newer ferrule (format {found}). Upgrade ferrule.")

    from filelock import FileLock

    with FileLock(f"{path}.lock"):
        _migrate(path)


def _revision_of(path: Path) -> str | None:
    with closing(sqlite3.connect(path, timeout=10)) as connection:
        if not connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'alembic_version'").fetchall():
            return None
        return str(connection.execute("SELECT max(version_num) FROM alembic_version").fetchone()[0])


def _migrate(path: Path) -> None:
    import sqlalchemy
    from alembic.operations import Operations
    from alembic.runtime.migration import MigrationContext
    from alembic.script import ScriptDirectory

    scripts = ScriptDirectory(MIGRATIONS)
    with closing(sqlite3.connect(path, timeout=30, isolation_level=None)) as raw:
        raw.execute("PRAGMA journal_mode = WAL")
        # sqlite3 opens no transaction for DDL, and a migration that is cut off must leave nothing behind.
        engine = sqlalchemy.create_engine("sqlite://", creator=lambda: raw, poolclass=sqlalchemy.StaticPool)
        try:
            with engine.begin() as connection:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
                steps = {"fn": lambda current, _: scripts._upgrade_revs("head", current)}
                context = MigrationContext.configure(connection, opts=steps)
                with Operations.context(context):
                    context.run_migrations()
        except sqlalchemy.exc.DBAPIError as error:
            raise sqlite3.OperationalError(str(error.orig)) from None
