"""Applies each file in `domains/*/migrations/` once, whole or not at all."""

from __future__ import annotations

import re
import sqlite3
from pathlib import Path

from ferrule.core.errors import ConfigError
from ferrule.core.texts import read_text
from ferrule.kernel.bundled.sql import statements_in, verb_of

HISTORY = "_migrations_history"
MAX_BYTES = 16 * 1024 * 1024

_OWN_TRANSACTION = ("BEGIN", "COMMIT", "END")


def migrate(db: sqlite3.Connection, root: Path) -> None:
    """By domain, and then by name with numbers in their order."""
    files = [
        path
        for path in root.glob("domains/*/migrations/*.[sS][qQ][lL]")
        if not any(part.startswith((".", "_")) for part in path.parts[-3:])
    ]
    if not files:
        return
    db.execute(
        f"CREATE TABLE IF NOT EXISTS {HISTORY} (domain TEXT, filename TEXT, UNIQUE (domain, filename))"
    )
    for path in sorted(files, key=_order):
        key = (path.parts[-3], path.name)
        try:
            with db:
                db.execute("BEGIN IMMEDIATE")  # another process may be booting too
                if db.execute(
                    f"INSERT OR IGNORE INTO {HISTORY} (domain, filename) SELECT ?1, ?2", key
                ).rowcount:
                    _apply(db, read_text(path, MAX_BYTES))
        except (sqlite3.Error, ValueError) as error:  # a NUL character is the latter
            raise ConfigError(f"the migration {path.relative_to(root)} was not applied: {error}") from None


def _apply(db: sqlite3.Connection, script: str) -> None:
    """`executescript` would commit first."""
    for statement in statements_in(script):
        if verb_of(statement) not in _OWN_TRANSACTION:
            db.execute(statement)
        if not db.in_transaction:  # the rest would be committed, and applied again at every boot
            raise ValueError("it rolls its transaction back; take the ROLLBACK out")


def _order(path: Path) -> tuple[str, list[tuple[int, str]]]:
    pieces = re.findall(r"([0-9]+)|([^0-9]+)", path.name)
    return path.parts[-3], [(int(number or -1), text) for number, text in pieces]
