"""ferrule's MCP client beside the SDK's own, and many servers connecting at once."""

import asyncio
import sys
from collections.abc import Awaitable, Callable
from pathlib import Path
from time import perf_counter

from mcp import Client, StdioServerParameters

from benchmarks.probes.line import expect
from ferrule import MCPManager, Runtime

ECHO = ["-P", str(Path(__file__).with_name("mcp_echo.py"))]
LIGHT = str(Path(__file__).parents[2] / "tests" / "support" / "mcp_server.py")


async def _each(call: Callable[[str], Awaitable[str]], calls: int) -> float:
    started = perf_counter()
    for n in range(calls):
        expect(await call(f"word{n}"), f"word{n}")
    return (perf_counter() - started) / calls


async def call_seconds(calls: int, rounds: int) -> list[dict[str, float]]:
    async with (
        Runtime() as runtime,
        Client(StdioServerParameters(command=sys.executable, args=ECHO)) as client,
        await MCPManager.create_stdio_server("echo", sys.executable, ECHO, trusted=True) as server,
    ):

        async def bare(text: str) -> str:
            return (await client.call_tool("read", {"text": text})).content[0].text

        kinds = {"bare": bare, "read": server.read, "once": server.once}
        samples = [
            {kind: await _each(call, calls) for kind, call in kinds.items()} for _ in range(rounds + 1)
        ]
        recorded = runtime.journal.db.read("SELECT count(*) FROM calls GROUP BY effect")
    expect([row[0] for row in recorded], [(rounds + 1) * calls] * 2)
    return samples[1:]


async def connect_seconds(servers: int, rounds: int) -> list[dict[str, float]]:
    async def connect(dead: int) -> float:
        stuck = [
            asyncio.create_task(MCPManager.create_stdio_server("dead", "sleep", ["60"])) for _ in range(dead)
        ]
        slow = ["-c", 'sleep 1; exec "$@"', "sh", sys.executable, "-S", LIGHT]
        started = perf_counter()
        opened = await asyncio.gather(
            *(MCPManager.create_stdio_server(f"s{n}", "sh", slow) for n in range(servers))
        )
        took = perf_counter() - started
        expect([await each.echo("hi") for each in opened], ["hi"] * servers)
        expect([task.cancel() for task in stuck], [True] * dead)
        await asyncio.gather(*stuck, *(each.close() for each in opened), return_exceptions=True)
        return took

    async with Runtime():
        await connect(0)
        return [{"healthy": await connect(0), "beside dead": await connect(1)} for _ in range(rounds)]
