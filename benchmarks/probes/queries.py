"""Listing and showing runs in a large journal."""

import sqlite3
from collections.abc import Awaitable, Callable
from contextlib import closing
from time import perf_counter
from typing import Any

from benchmarks.probes.line import expect
from ferrule import Agent, Runtime, tool

SHORT, LONG = 100, 1000
"""Calls in a run, its flow included."""


class Reader(Agent):
    @tool(effect="read")
    async def look(self, n: int) -> str:
        return f"order {n}"

    @tool(effect="flow")
    async def browse(self, calls: int) -> int:
        return len([await self.look(n) for n in range(calls - 1)])


async def fill(copies: int) -> int:
    """Records two runs and copies the rows of the short one. Gives the number of calls in the journal."""
    async with Runtime() as runtime:
        await runtime.run(Reader().browse, LONG, run_id="long")
        await runtime.run(Reader().browse, SHORT, run_id="short")
        path = runtime.journal.db.path
    with closing(sqlite3.connect(path)) as db, db:
        [key] = db.execute("SELECT key FROM runs WHERE id = 'short'").fetchone()
        for table, by, changed in (("runs", "key", {"id": "'copy-' || :n"}), ("calls", "run", {})):
            changed[by] = ":key + :n"
            columns = [
                changed.get(row[1], f'"{row[1]}"') for row in db.execute(f"PRAGMA table_info({table})")
            ]
            sql = f"INSERT INTO {table} SELECT {', '.join(columns)} FROM {table} WHERE {by} = :key"
            db.executemany(sql, ({"key": key, "n": n} for n in range(1, copies + 1)))
        return int(db.execute("SELECT count(*) FROM calls").fetchone()[0])


async def seconds(copies: int, rounds: int) -> dict[str, list[float]]:
    async def timed(rows: Callable[[int], Awaitable[list[Any]]], wanted: int) -> list[float]:
        samples = []
        for n in range(rounds):
            started = perf_counter()
            found = await rows(n)
            samples.append(perf_counter() - started)
            expect(len(found), wanted)
        return samples

    async def calls(run_id: str) -> list[Any]:
        return (await runtime.show(run_id)).calls

    async with Runtime() as runtime:
        return {
            "`runs`": await timed(lambda _: runtime.runs(), 50),
            "`runs` that completed": await timed(lambda _: runtime.runs("completed"), 50),
            "`runs` that failed, of which there are none": await timed(lambda _: runtime.runs("failed"), 0),
            f"`show`, {SHORT} calls": await timed(lambda n: calls(f"copy-{1 + n * copies // rounds}"), SHORT),
            f"`show`, {LONG:,} calls": await timed(lambda _: calls("long"), LONG),
        }
