from __future__ import annotations

import asyncio
import os
import sqlite3
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from ferrule.catalog.marks import hidden, tool
from ferrule.core.errors import ConfigError
from ferrule.kernel.bundled.base import BundledTool
from ferrule.kernel.bundled.migrations import HISTORY, migrate
from ferrule.kernel.bundled.sql import BUSY_S, Connection, Kind, Params
from ferrule.kernel.bundled.transaction import Transaction, refuse_inside_transaction, take_turn

_COLUMNS = """
SELECT t.name AS owner, c.name, c.type, c."notnull", c.dflt_value, c.pk
FROM sqlite_master t, pragma_table_info(t.name) c
WHERE t.type IN ('table', 'view') AND t.name NOT GLOB 'sqlite_*' AND t.name != $1 ORDER BY t.name, c.cid
"""


class DatabaseTool(BundledTool):
    """The project's own SQLite database. Values go in `params`, for the placeholders `$1`, `$2`, ...

    Its tables come from `domains/*/migrations/*.sql`.
    """

    name = "db"

    def setup(self) -> None:
        self._scratch = ExitStack()
        chosen = os.environ.get("SQLITE_DB_PATH", "").strip() or "database.db"
        path = self._root / Path(chosen).expanduser()
        if chosen == ":memory:" or self._container.gate.rehearsal:
            # A file all the same, since reading and writing take two connections to the same data.
            path = Path(self._scratch.enter_context(tempfile.TemporaryDirectory())) / "database.db"
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            if os.environ.get("DB_AUTO_MIGRATE", "").strip().lower() not in ("false", "0", "no", "off"):
                with closing(sqlite3.connect(path, timeout=BUSY_S, isolation_level=None)) as db:
                    migrate(db, self._root)
            self._writer, self._reader = Connection(path), Connection(path, read_only=True)
        except (OSError, sqlite3.Error) as error:
            raise ConfigError(f"cannot open {path}: {error}; SQLITE_DB_PATH says where it goes") from None
        self._writing = asyncio.Lock()

    def on_instrument(self, tracer_provider: Any) -> None:
        try:
            from opentelemetry.instrumentation.sqlite3 import SQLite3Instrumentor
        except ImportError:
            return
        for connection in (self._writer, self._reader):
            connection.db = SQLite3Instrumentor.instrument_connection(connection.db, tracer_provider)

    async def shutdown(self) -> None:
        with self._scratch:
            await self._reader.close()
            await self._writer.close()

    @tool(effect="read")
    async def query(self, sql: str, params: Params = None) -> list[dict[str, Any]]:
        """The rows of a SELECT. It cannot write."""
        return await self._reader.run("query", sql, params)  # type: ignore[no-any-return]

    @tool(effect="read")
    async def query_one(self, sql: str, params: Params = None) -> dict[str, Any] | None:
        """The first row of a SELECT, or None."""
        return await self._reader.run("query_one", sql, params)  # type: ignore[no-any-return]

    @tool(destructive=True)
    async def execute(self, sql: str, params: Params = None) -> Any:
        """Run one statement, and give its first RETURNING value, an INSERT's row id, or a count of rows."""
        return await self._write("execute", sql, params)

    @tool(destructive=True)
    async def execute_many(self, sql: str, params_list: Sequence[Sequence[Any]]) -> int:
        """Run one statement for each list of values, all or none, and give the count of rows."""
        return await self._write("execute_many", sql, params_list)  # type: ignore[no-any-return]

    @hidden
    @tool(effect="read", inline=True)
    def transaction(self) -> Transaction:
        """For `async with db.transaction() as tx`, where `tx` has the four methods above."""
        return Transaction(self._container, self._writer, self._writing)

    @tool(effect="read")
    async def describe_schema(self) -> dict[str, Any]:
        """Each table's `columns`: `name`, `type`, `nullable`, `default` and `primary_key`."""
        tables: dict[str, Any] = {}
        for row in await self._reader.run("query", _COLUMNS, [HISTORY]):
            column = {"name": row["name"], "type": row["type"], "nullable": not (row["notnull"] or row["pk"])}
            column |= {"default": row["dflt_value"], "primary_key": bool(row["pk"])}
            tables.setdefault(row["owner"], {"columns": []})["columns"].append(column)
        return tables

    async def _write(self, kind: Kind, sql: str, params: Params) -> Any:
        refuse_inside_transaction(f"db.{kind}")
        await take_turn(self._writing, f"db.{kind}")
        try:
            return await self._writer.run(kind, sql, params)
        finally:
            self._writing.release()
