"""The `moves` table. In a home, a row says that it has been left; in PostgreSQL, that a home has arrived."""

from __future__ import annotations

from pathlib import Path

from ferrule.core.errors import ConfigError
from ferrule.store.database import Database

SELECT = "SELECT id, target FROM moves"


def check_not_left(db: Database, home: Path) -> None:
    if db.dialect == "sqlite" and (moves := db.read(SELECT)):
        raise left(home, moves[0]["target"])


def left(home: Path, target: str) -> ConfigError:
    return ConfigError(
        f"{home} has been moved to {target}, so set FERRULE_DATABASE_URL to that. "
        "If the move was cut off, run the same `ferrule migrate` again"
    )
