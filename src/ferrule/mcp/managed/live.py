"""A managed server's connection, which follows its stored settings and stores what it learns."""

from __future__ import annotations

import time
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, TypeVar

from ferrule.core import loop
from ferrule.core.errors import Denied, Unavailable
from ferrule.core.operation import Operation
from ferrule.mcp.accounts import Account
from ferrule.mcp.connection import Connection
from ferrule.mcp.exchange import Exchange
from ferrule.mcp.failures import ServerUnavailable
from ferrule.mcp.managed import masking, pins, variables
from ferrule.mcp.managed.records import Managed, Outcome
from ferrule.mcp.managed.table import Table
from ferrule.mcp.operations import operations_for, reading_operations
from ferrule.mcp.servers import Tool

if TYPE_CHECKING:
    from ferrule.mcp.link import Link

T = TypeVar("T")


class Live(Connection):
    """It serves one way of launching the server. Any other setting changes under it, with no restart."""

    def __init__(self, table: Table, record: Managed) -> None:
        self._table, self._record = table, record
        self._written = table.launch_of(record).transport
        self._made: tuple[Managed | None, dict[str, Operation]] = (None, {})
        super().__init__(record.server(self._written), account=Account(table.journal, table.tenant))
        self.on_tools_changed(self._tools_changed)

    def serves(self, record: Managed | None) -> bool:
        return record is not None and _launched_alike(record, self._record)

    def operations(self, record: Managed) -> dict[str, Operation]:
        """By the server's own names for them, from what is stored. Nothing is started."""
        if (made := self._made)[0] is not record:
            self.server = record.server(self.server.transport)
            self.capabilities = self.capabilities or frozenset(record.capabilities)
            start, listed = len(record.name) + 1, record.listed or []
            alike = made[0] and (made[0].trusted, made[0].ask) == (record.trusted, record.ask)
            own = self._tool_operations(record, made[1] if alike else {})
            readers = {each.name[start:]: each for each in reading_operations(self)}
            taken = {tool["name"] for tool in listed}
            made = self._made = (
                record,
                own
                | {name: each for name, each in readers.items() if name not in taken and record.is_on(name)},
            )
        return made[1]

    def _tool_operations(self, record: Managed, earlier: dict[str, Operation]) -> dict[str, Operation]:
        """One whose definition has not changed is kept, and with it every listing that it is part of."""
        usable = [tool for tool in record.listed or () if not pins.withheld(record, tool)]
        changed = [
            tool for tool in usable if getattr(earlier.get(tool["name"]), "definition", None) is not tool
        ]
        made = operations_for(self, changed, withhold=self._withhold)
        known = earlier | {tool["name"]: each for tool, each in zip(changed, made, strict=True)}
        return {tool["name"]: known[tool["name"]] for tool in usable}

    async def refresh(self) -> None:
        """Connect, and return once what it lists is stored. Raises `ServerUnavailable`."""
        await self.open()
        await self._store_listing()

    async def request(
        self, exchange: Exchange, request: Callable[[Link], Awaitable[T]], check: Callable[[], None]
    ) -> T:
        # A call may have waited long for approval, and must not start a server that is no longer wanted.
        if reason := self._withhold(None):
            raise Denied(f"{exchange.label} was not called: {reason}")
        return await super().request(exchange, request, check)

    def _tools_changed(self, tools: list[Tool]) -> None:
        loop.spawn(self._store_listing())

    def _withhold(self, tool: Tool | None) -> str | None:
        record = self._table.find(self._record.name)
        if record is None or not self.serves(record):
            return "its server has been removed, or its settings have just changed"
        if record.state == "off":
            return "its server is switched off"
        return pins.withheld(record, tool) if tool else None

    async def _shake_hands(self) -> Link:
        record = self._record
        transport = variables.expanded(record, self._written)
        self.server = replace(self.server, transport=transport)
        self.log = masking.log_for(record.name, transport, variables.values_for(record))
        return await super()._shake_hands()

    async def _connect(self) -> Link:
        earlier = self._failure
        try:
            link = await super()._connect()
        except ServerUnavailable as failure:
            if failure is not earlier and not self._closed:  # not one that a back-off repeats
                outcome = outcome_of(failure)
                await self._store(lambda record: failed(record, outcome))
            raise
        await self._store(lambda record: connected(record, self.tools, self.capabilities))
        return link

    async def _store_listing(self) -> None:
        record = self._table.find(self._record.name)
        if record and record.listed != self.tools:
            await self._store(lambda record: connected(record, self.tools, self.capabilities))

    async def _store(self, change: Callable[[Managed], Managed]) -> None:
        # Calls are checked against the connection's own list, so none depends on this write.
        with suppress(Unavailable):
            await store_for(self._table, self._record, change)


async def store_for(table: Table, launched: Managed, change: Callable[[Managed], Managed]) -> None:
    """What was learnt of a server says nothing of one that has replaced it since."""
    await table.write(
        launched.name,
        lambda now: change(now) if now and _launched_alike(now, launched) else now,
        durable=False,
    )


def connected(record: Managed, tools: list[Tool], capabilities: Iterable[str]) -> Managed:
    record = pins.with_listing(record, tools)
    return replace(
        record, capabilities=sorted(capabilities), failure=None, failures=0, last_connected=time.time()
    )


def failed(record: Managed, outcome: Outcome) -> Managed:
    return replace(record, failure=outcome, failures=record.failures + 1, tried_at=outcome.at)


def outcome_of(failure: ServerUnavailable) -> Outcome:
    return Outcome(
        success=False,
        at=time.time(),
        code=failure.code.value,
        error=failure.problem,
        hint=failure.hint,
        stderr=failure.stderr,
        needs_auth=failure.needs_auth,
    )


def _launched_alike(one: Managed, other: Managed) -> bool:
    return (one.launch, one.allowed, one.created_at) == (other.launch, other.allowed, other.created_at)
