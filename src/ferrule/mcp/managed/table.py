"""The `mcp_servers` table."""

from __future__ import annotations

import json
import os
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from ferrule.core.errors import Conflict, NotFound, nearest
from ferrule.journal.journal import Journal
from ferrule.mcp.managed.records import Launch, Managed, Outcome
from ferrule.mcp.servers import Remote, Stdio, Tool
from ferrule.store.writer import Transaction

MAX_SERVERS = 1000
_ONE = "FROM mcp_servers WHERE tenant = :tenant AND name = :name"


class Table:
    """One tenant's servers. A read sees other processes' writes, and an unchanged row is the same object."""

    def __init__(self, journal: Journal, tenant: str) -> None:
        self.journal, self.tenant = journal, tenant
        self._known: dict[str, tuple[str, Managed]] = {}

    def names(self) -> list[str]:
        sql = "SELECT name FROM mcp_servers WHERE tenant = :tenant ORDER BY name"
        return [row[0] for row in self.journal.db.read(sql, {"tenant": self.tenant})]

    def all(self) -> list[Managed]:
        return [found for name in self.names() if (found := self.find(name))]

    def find(self, name: str) -> Managed | None:
        db, key = self.journal.db, {"tenant": self.tenant, "name": name}
        known = self._known.get(name)
        if known and [row[0] for row in db.read(f"SELECT version {_ONE}", key)] == [known[0]]:
            return known[1]
        for version, launch, record in db.read(f"SELECT version, launch, record {_ONE}", key):
            known = self._known[name] = version, _decoded(launch, record, known[1].listed if known else None)
            return known[1]
        self._known.pop(name, None)
        return None

    def get(self, name: str) -> Managed:
        if found := self.find(name):
            return found
        raise self._missing(name)

    async def put(self, server: Managed) -> None:
        await self.write(server.name, lambda _: server, durable=False)

    async def update(self, name: str, change: Callable[[Managed], Managed]) -> Managed:
        changed = await self.write(name, lambda old: old and change(old))
        if changed is None:
            raise self._missing(name)
        return changed

    async def write(
        self, name: str, change: Callable[[Managed | None], Managed | None], *, durable: bool = True
    ) -> Managed | None:
        """`change` sees the row as it is inside the transaction, and removes it by giving None."""
        key = {"tenant": self.tenant, "name": name}

        def work(tx: Transaction) -> Managed | None:
            rows = tx.execute(f"SELECT launch, record {_ONE}", key).fetchall()
            old = _decoded(*rows[0]) if rows else None
            if (new := change(old)) is old:
                return old
            tx.execute(f"DELETE {_ONE}", key)
            if new is not None:
                _insert(tx, self.tenant, new)
            return new

        return await self.journal.db.write(work, durable=durable)

    def seal(self, launch: Launch) -> str:
        return self.journal.vault.seal(json.dumps(asdict(launch)).encode())

    def launch_of(self, server: Managed) -> Launch:
        fields = json.loads(self.journal.vault.unseal(server.launch))
        reach = fields["transport"]
        return Launch(
            transport=Stdio(**reach) if reach["type"] == "stdio" else Remote(**reach), raw=fields["raw"]
        )

    def _missing(self, name: str) -> NotFound:
        return NotFound(f"there is no managed MCP server {name[:200]}{nearest(name, self.names())}")


def _insert(tx: Transaction, tenant: str, server: Managed) -> None:
    # A pin that is just what is listed is stored as null, so the two are read as one object.
    listed = {tool["name"]: tool for tool in server.listed or ()}
    pinned = {name: None if tool == listed.get(name) else tool for name, tool in server.pinned.items()}
    record = vars(server) | {"pinned": pinned}
    row = {
        "tenant": tenant,
        "name": server.name,
        "version": os.urandom(8).hex(),
        "launch": record.pop("launch"),
    }
    if (
        tx.execute("SELECT count(*) FROM mcp_servers WHERE tenant = :tenant", row).fetchall()[0][0]
        >= MAX_SERVERS
    ):
        raise Conflict(f"there are {MAX_SERVERS:,} managed MCP servers already; remove one first")
    tx.execute(
        "INSERT INTO mcp_servers (tenant, name, version, launch, record) "
        "VALUES (:tenant, :name, :version, :launch, :record)",
        row | {"record": json.dumps(record, default=asdict)},
    )


def _decoded(launch: str, record: str, earlier: list[Tool] | None = None) -> Managed:
    """A definition that is as it was `earlier` stays the same object, so what was made from it is kept."""
    fields: dict[str, Any] = json.loads(record)
    fields |= {key: Outcome(**fields[key]) for key in ("last_test", "failure") if fields[key]}
    if earlier and fields["listed"]:
        known = {tool["name"]: tool for tool in earlier}
        fields["listed"] = [
            was if (was := known.get(tool["name"])) == tool else tool for tool in fields["listed"]
        ]
    listed = {tool["name"]: tool for tool in fields["listed"] or ()}
    fields["pinned"] = {name: tool or listed[name] for name, tool in fields["pinned"].items()}
    return Managed(launch=launch, **fields)
