"""A batch's rows and what came of each, kept in a temporary file so that memory stays flat.

It is a snapshot: what runs is what was checked, even if the user's file changes meanwhile.
"""

from __future__ import annotations

import pickle
import sqlite3
import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Literal, TypeAlias

from ferrule.core.errors import InvalidCall
from ferrule.journal.records import RunStatus
from ferrule.journal.views import Approval
from ferrule.runtime.rows import Row

RowStatus: TypeAlias = RunStatus | Literal["not_started"]

_PAGE = 32


@dataclass(frozen=True, slots=True, kw_only=True)
class RowOutcome:
    id: str
    """Its run's."""
    line: int
    status: RowStatus
    result: Any = None
    """As ordinary JSON, with secrets masked."""
    error: str | None = None
    cost: Decimal = Decimal(0)
    skipped: bool = False
    """Whether it had finished before this batch came to it."""
    approvals: tuple[Approval, ...] = ()


class Sheet:
    """The file has no name, and holds only what this process put there, so pickle is safe."""

    def __init__(self) -> None:
        self._db = sqlite3.connect("", check_same_thread=False)
        weakref.finalize(self, self._db.close)
        self._db.execute(
            "CREATE TABLE rows (line INTEGER PRIMARY KEY, id UNIQUE, status, outcome, row)",
        )

    def add(self, id: str, row: Row) -> int | None:
        """If the id is taken, the line that has it."""
        try:
            kept = pickle.dumps(row)
        except (pickle.PicklingError, TypeError, AttributeError, RecursionError) as error:
            raise InvalidCall(f"a row must be data: {error}") from None
        sql = "INSERT OR IGNORE INTO rows (line, id, status, row) VALUES (?, ?, 'not_started', ?)"
        if self._db.execute(sql, (row.line, id, kept)).rowcount:
            return None
        return int(self._db.execute("SELECT line FROM rows WHERE id = ?", (id,)).fetchone()[0])

    def note(self, outcome: RowOutcome) -> None:
        sql = "UPDATE rows SET status = ?, outcome = ? WHERE line = ?"
        self._db.execute(sql, (outcome.status, pickle.dumps(outcome), outcome.line))

    def rows(self, status: RowStatus) -> Iterator[tuple[str, Row]]:
        return ((id, pickle.loads(row)) for _, id, row in self._scan("row", status))

    def outcomes(self, status: RowStatus | None) -> Iterator[RowOutcome]:
        for line, id, kept in self._scan("outcome", status):
            yield pickle.loads(kept) if kept else RowOutcome(id=id, line=line, status="not_started")

    def _scan(self, column: str, status: RowStatus | None) -> Iterator[tuple[int, str, bytes]]:
        """A page at a time, since rows are updated on the way."""
        sql = f"SELECT line, id, {column} FROM rows WHERE line > ? AND status = coalesce(?, status)"
        last = 0
        while page := self._db.execute(f"{sql} ORDER BY line LIMIT {_PAGE}", (last, status)).fetchall():
            yield from page
            last = page[-1][0]
