"""Steps of a DBOS workflow on SQLite, in WAL mode with an fsync at each commit."""

import asyncio
from time import perf_counter
from typing import Any

from dbos import DBOS
from sqlalchemy import Engine, event

from benchmarks.probes.line import expect


@event.listens_for(Engine, "connect")
def _as_ferrule_does(connection: Any, _: Any) -> None:
    expect(connection.execute("PRAGMA journal_mode = WAL").fetchone(), ("wal",))
    connection.execute("PRAGMA synchronous = FULL")
    connection.execute("PRAGMA fullfsync = 1")


@DBOS.step()
def step(n: int) -> int:
    return n + 1


@DBOS.step()
async def async_step(n: int) -> int:
    return n + 1


@DBOS.workflow()
def flow(calls: int) -> float:
    started = perf_counter()
    for n in range(calls):
        expect(step(n), n + 1)
    return (perf_counter() - started) / calls


@DBOS.workflow()
async def async_flow(calls: int) -> float:
    started = perf_counter()
    for n in range(calls):
        expect(await async_step(n), n + 1)
    return (perf_counter() - started) / calls


def seconds(calls: int, rounds: int) -> dict[str, list[float]]:
    async def async_rounds() -> list[float]:
        return [await async_flow(calls) for _ in range(rounds + 1)]

    DBOS(config={"name": "bench", "system_database_url": "sqlite:///dbos.db", "enable_otlp": False})
    DBOS.launch()
    try:
        plain = [flow(calls) for _ in range(rounds + 1)]
        expect(len(DBOS.list_workflow_steps(DBOS.list_workflows()[0].workflow_id)), calls)
        return {"sync": plain[1:], "async": asyncio.run(async_rounds())[1:]}
    finally:
        DBOS.destroy()
