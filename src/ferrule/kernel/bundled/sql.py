"""One SQLite connection on a thread of its own, with PostgreSQL's placeholders."""

from __future__ import annotations

import re
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from datetime import date
from decimal import Decimal
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, Literal
from uuid import UUID

from ferrule.core.errors import Conflict, InvalidCall, Unavailable
from ferrule.gate.lanes import Lane
from ferrule.kernel.threads import on_lane

BUSY_S = 30.0
MAX_ROWS = 1_000_000
_STEPS_BETWEEN_LOOKS = 1_000_000

Kind = Literal["query", "query_one", "execute", "execute_many"]
Params = Sequence[Any] | None

# Text, a quoted name or a comment. One that is never closed takes the rest, so nothing is scanned twice.
_INERT = r"""'[^']*'?|"[^"]*"?|`[^`]*`?|\[[^]]*]?|--[^\n]*|/\*.*?(?:\*/|\Z)"""
_IN_A_NAME = r"[\w$\x80-\U0010ffff]"
_PLACEHOLDERS = re.compile(rf"{_INERT}|(?<!{_IN_A_NAME})\$([0-9]+)(?!{_IN_A_NAME})", re.S)
_WORDS = re.compile(rf"{_INERT}|{_IN_A_NAME}+|[()]", re.S)
_ENDS = re.compile(rf"{_INERT}|(;)", re.S)
_AFTER_WITH = ("SELECT", "VALUES", "INSERT", "REPLACE", "UPDATE", "DELETE")
_CALLERS_FAULT = ("SQLITE_ERROR", "SQLITE_MISUSE", "SQLITE_RANGE", "SQLITE_TOOBIG", "SQLITE_MISMATCH")


class BadStatement(InvalidCall, sqlite3.ProgrammingError):
    """The SQL or its parameters are wrong."""


class Violation(Conflict, sqlite3.IntegrityError):
    """The statement would break a constraint."""


class Connection:
    def __init__(self, path: Path, *, read_only: bool = False) -> None:
        self.db = sqlite3.connect(path, timeout=BUSY_S, isolation_level=None, check_same_thread=False)
        self._read_only = read_only
        try:
            for pragma in ("query_only = ON",) if read_only else ("journal_mode = WAL", "foreign_keys = ON"):
                self.db.execute(f"PRAGMA {pragma}")
        except sqlite3.Error:
            self.db.close()
            raise
        if read_only:
            self.db.set_authorizer(_only_reading)
        self._lane = Lane.take()

    async def run(self, kind: Kind, sql: str, params: Params = None, *, inside: bool = False) -> Any:
        """`inside` is for the statements of a transaction."""
        work = partial(self._explained, kind, sql, params, inside)
        if not self._read_only:
            return await on_lane(self._lane, work)
        # Every reader shares this thread, so a query that nobody waits for must not keep it.
        abandoned = threading.Event()

        def read() -> Any:
            self.db.set_progress_handler(abandoned.is_set, _STEPS_BETWEEN_LOOKS)
            return work()

        try:
            return await on_lane(self._lane, read)
        finally:
            abandoned.set()

    async def begin(self) -> None:
        await on_lane(self._lane, partial(self._explained, "execute", "BEGIN IMMEDIATE", None, None))

    async def commit(self) -> None:
        await on_lane(self._lane, partial(self._explained, "execute", "COMMIT", None, None))

    def roll_back(self) -> None:
        """Not waited for: the thread does it before any later statement."""
        self._lane.submit(self.db.rollback)

    async def close(self) -> None:
        await on_lane(self._lane, self.db.close)
        self._lane.give_back()

    def _explained(self, kind: Kind, sql: str, params: Params, inside: bool | None) -> Any:
        if inside and not self.db.in_transaction:
            raise Conflict("db: an earlier statement has ended this transaction")
        try:
            result = self._run(kind, _numbered(sql), params or ())
        except sqlite3.IntegrityError as error:
            raise Violation(f"db.{kind}: {error}") from None
        except (sqlite3.Error, OverflowError) as error:
            code = getattr(error, "sqlite_errorname", "SQLITE_ERROR")
            if code in ("SQLITE_READONLY", "SQLITE_AUTH") and self._read_only:
                raise BadStatement(f"db.{kind} only reads; use db.execute, or db.transaction()") from None
            if code.startswith("SQLITE_BUSY"):
                raise Unavailable(f"db.{kind}: another process has locked the database") from None
            if code.startswith(_CALLERS_FAULT):
                raise BadStatement(f"db.{kind}: {error}") from None
            raise
        if inside is False and self.db.in_transaction:  # every other caller would be inside it too
            self.db.rollback()
            raise BadStatement(f"db.{kind}: start a transaction with `async with db.transaction() as tx`")
        return result

    def _run(self, kind: Kind, sql: str, params: Sequence[Any]) -> Any:
        cursor = self.db.cursor()
        try:
            if kind == "execute_many":
                return self._run_many(cursor, sql, params)
            before = self.db.total_changes
            cursor.execute(sql, [_storable(value) for value in params])
            rows = cursor.fetchmany(1 if kind == "query_one" else MAX_ROWS + 1)
            if kind == "execute":
                if cursor.description:
                    return rows[0][0] if rows else None
                count = max(cursor.rowcount, 0)
                if cursor.rowcount < 0 and self.db.total_changes > before:  # `sqlite3` counts no `WITH ...`
                    count = self.db.execute("SELECT changes()").fetchone()[0]
                return cursor.lastrowid if count and verb_of(sql) in ("INSERT", "REPLACE") else count
            if len(rows) > MAX_ROWS:
                raise BadStatement(f"db.query: more than the limit of {MAX_ROWS:,} rows; add a LIMIT")
            names = [column[0] for column in cursor.description or ()]
            found = [dict(zip(names, row, strict=True)) for row in rows]
            return found if kind == "query" else next(iter(found), None)
        finally:
            cursor.close()

    def _run_many(self, cursor: sqlite3.Cursor, sql: str, rows: Sequence[Any]) -> int:
        self.db.execute("SAVEPOINT many")
        try:
            cursor.executemany(sql, [[_storable(value) for value in row] for row in rows])
        except BaseException:
            if self.db.in_transaction:
                self.db.execute("ROLLBACK TO many")
            raise
        finally:
            if self.db.in_transaction:
                self.db.execute("RELEASE many")
        return max(cursor.rowcount, 0)


def _only_reading(action: int, name: str | None, *_: str | None) -> int:
    """`query_only` can be switched off, and lets `ATTACH` and `VACUUM INTO` make files."""
    unlocks = action == sqlite3.SQLITE_PRAGMA and (name or "").lower() == "query_only"
    return sqlite3.SQLITE_DENY if unlocks or action == sqlite3.SQLITE_ATTACH else sqlite3.SQLITE_OK


def verb_of(sql: str) -> str:
    """What a statement does, in capitals, whatever comments or `WITH` clause come first."""
    depth, common = 0, False
    for token in _WORDS.finditer(sql):
        word = token[0].upper()
        depth += (word == "(") - (word == ")")
        common = common or word == "WITH"
        if not depth and word.isalpha() and (not common or word in _AFTER_WITH):
            return word
    return ""


def statements_in(script: str) -> Iterator[str]:
    """A semicolon may also be in a string, a comment or a trigger."""
    start = 0
    for token in _ENDS.finditer(script):
        if token[1] and sqlite3.complete_statement(statement := script[start : token.end()]):
            yield statement
            start = token.end()
    yield script[start:]


@lru_cache(maxsize=1024)
def _numbered(sql: str) -> str:
    """SQLite would take `$2` as a name, and bind it by where it first stands."""
    return _PLACEHOLDERS.sub(lambda token: f"?{token[1]}" if token[1] else token[0], sql)


def _storable(value: Any) -> Any:
    if isinstance(value, date):
        return value.isoformat()
    return str(value) if isinstance(value, Decimal | UUID) else value
