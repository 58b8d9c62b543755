"""A transaction whose statements meet policy, and which a resumed run never commits twice.

Until the commit nothing has changed, so each statement is a `read` and the commit is the one effect.
Statements that a resumed run answers from the journal are kept aside. If the commit is in the journal too,
the database is never touched. Otherwise they are made again first, and must give what they gave before.
"""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextvars import ContextVar
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from ferrule.core.errors import Conflict, Unavailable
from ferrule.core.operation import VERBATIM, Effect, Operation
from ferrule.gate import unrecorded
from ferrule.kernel.bundled.sql import BUSY_S, Connection, Kind, Params
from ferrule.kernel.member import Member
from ferrule.kernel.meter import Measured
from ferrule.kernel.threads import on_loop

if TYPE_CHECKING:
    from ferrule.kernel.container import Container

_OPEN: ContextVar[Transaction | None] = ContextVar("ferrule.transaction", default=None)


async def take_turn(writing: asyncio.Lock, what: str) -> None:
    try:
        async with asyncio.timeout(BUSY_S):
            await writing.acquire()
    except TimeoutError:
        raise Unavailable(f"{what}: a transaction has held the database for over {BUSY_S:g} s") from None


def refuse_inside_transaction(what: str) -> None:
    if (transaction := _OPEN.get()) and transaction._open:
        raise Conflict(f"{what} would wait for the transaction that it is inside; use that one's methods")


class Transaction:
    """For `async with`: it commits at the end of the block, and rolls back on an exception."""

    def __init__(self, container: Container, connection: Connection, writing: asyncio.Lock) -> None:
        self._container, self._connection, self._writing = container, connection, writing
        self._tool: Member = container.registry.tools["db"]
        self._open = self._begun = False
        self._replayed: list[tuple[Kind, str, Params, Any]] = []
        self._in_order = asyncio.Lock()

    async def __aenter__(self) -> Self:
        refuse_inside_transaction("db.transaction")
        self._open, self._token = True, _OPEN.set(self)
        return self

    async def __aexit__(self, kind: object, *_: object) -> None:
        try:
            if kind is None:
                await self._call("commit", Effect.ONCE, self._connection.commit, {})
        finally:
            self._open = False
            _OPEN.reset(self._token)
            if self._tool.loop and not self._tool.loop.is_closed():
                self._tool.loop.call_soon_threadsafe(self._end)

    async def query(self, sql: str, params: Params = None) -> list[dict[str, Any]]:
        return await self._statement("query", sql, params)  # type: ignore[no-any-return]

    async def query_one(self, sql: str, params: Params = None) -> dict[str, Any] | None:
        return await self._statement("query_one", sql, params)  # type: ignore[no-any-return]

    async def execute(self, sql: str, params: Params = None) -> Any:
        return await self._statement("execute", sql, params)

    async def execute_many(self, sql: str, params_list: Sequence[Sequence[Any]]) -> int:
        return await self._statement("execute_many", sql, params_list)  # type: ignore[no-any-return]

    async def _statement(self, kind: Kind, sql: str, params: Params) -> Any:
        if not self._open:
            raise Conflict(f"tx.{kind} works only inside `async with db.transaction() as tx`")
        made = False

        async def run() -> Any:
            nonlocal made
            made = True
            return await self._connection.run(kind, sql, params, inside=True)

        arguments = {"sql": sql, "params_list" if kind == "execute_many" else "params": params}
        result = await self._call(kind, Effect.READ, run, arguments)
        if not made:
            self._replayed.append((kind, sql, *deepcopy((params, result))))
        return result

    async def _call(
        self, method: str, effect: Effect, work: Callable[[], Awaitable[Any]], arguments: dict[str, Any]
    ) -> Any:
        async def handler(**_: Any) -> Any:
            assert self._tool.loop is not None
            with Measured(self._container.meter, self._tool, method, None):
                return await on_loop(self._tool.loop, partial(self._caught_up, work))

        operation = Operation(name=f"db.{method}", handler=handler, signature=VERBATIM, effect=effect)
        operation = replace(operation, destructive=method.startswith("execute"))
        return await unrecorded.call_async(self._container.gate, operation, (), arguments)

    async def _caught_up(self, work: Callable[[], Awaitable[Any]]) -> Any:
        async with self._in_order:
            if not self._begun:
                await take_turn(self._writing, "db.transaction")
                self._begun = True
                if not self._open:  # a stray task of the block has outlived it
                    self._end()
                    raise Conflict("db.transaction: it has ended")
                await self._connection.begin()
            while self._replayed:
                kind, sql, params, result = self._replayed[0]
                if await self._connection.run(kind, sql, params, inside=True) != result:
                    self._connection.roll_back()
                    raise Conflict("db.transaction was rolled back: its data changed before the run resumed")
                del self._replayed[0]
            return await work()

    def _end(self) -> None:
        if self._begun:
            self._begun = False
            self._connection.roll_back()
            self._writing.release()
