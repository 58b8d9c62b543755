"""Serving MCP.

A raw keep-alive client with 32 connections shakes hands under revision 2025-11-25 and calls an echo tool,
checking every reply. ferrule has authentication, ten policy rules that are all evaluated, and the journal on;
no peer has any of them, and those that can are stateless and reply in plain JSON, which is their quickest.
All have uvloop and httptools installed.
A relay's upstream is one stdio server on the official SDK, and only the front's own CPU is counted. ferrule
does not trust it, so each relayed call is a `once` call, with its fsync. Medians of 5 rounds of 3,000 calls,
or 600 relayed, after a warm-up. Memory is the RSS of the serving process, after 20,000 calls and after
200,000 more. The listing is of 5,000 upstream tools, each with three described parameters.
"""

import asyncio
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from statistics import median
from typing import Any

import psutil

from benchmarks.harness.bench import Bench
from benchmarks.harness.figures import Figure, Missing, Target
from benchmarks.harness.mcp_load import Load
from benchmarks.harness.peers import ROOT, Peer

FASTMCP, SDK, PROXY = (Peer(name, also=("uvloop", "httptools")) for name in ("fastmcp", "mcp", "mcp-proxy"))


@contextmanager
def started(bench: Bench, name: str, peer: Peer | None = None, **args: Any) -> Iterator[tuple[Load, Any]]:
    with bench.start(name, peer=peer, **args) as probe:
        served = probe.next()
        process = psutil.Process(served["pid"])
        try:
            yield Load(**served), process
        finally:
            process.terminate()


def per_call(bench: Bench, name: str, peer: Peer | None, calls: int, **args: Any) -> dict[str, float]:
    """Wall time in µs, which is the inverse of calls a second, and CPU in ms."""
    with started(bench, name, peer, **args) as (load, _):
        asyncio.run(load.call(calls // 3))
        wall, cpu = zip(*(asyncio.run(load.call(calls)) for _ in range(bench.size(5, quick=1))), strict=True)
        return {"wall": median(wall) / calls * 1e6, "cpu": median(cpu) / calls * 1e3}


def measure(bench: Bench) -> Iterator[Figure]:
    def of(peer: Peer, name: str, calls: int, **args: Any) -> Any:
        return bench.of_peer(peer, lambda _: per_call(bench, f"gateway_peers.{name}", peer, calls, **args))

    def part(found: Any, name: str) -> Any:
        return found if isinstance(found, Missing) else found[name]

    calls = bench.size(3000, quick=96)
    ours = per_call(bench, "gateway.local", None, calls)
    fast = {"FastMCP": of(FASTMCP, "fastmcp_local", calls)}
    bare = {"SDK, low level": of(SDK, "sdk_low_level", calls), "SDK, MCPServer": of(SDK, "sdk_server", calls)}
    for peers, target in (
        (fast, Target("at least 3 times the calls a second", 1 / 3, relative=True)),
        (bare, Target("no fewer calls a second", 1, relative=True)),
    ):
        beside = {name: part(found, "wall") for name, found in peers.items()}
        yield Figure("Local `read` call, under load", ours["wall"], "µs", target, beside)
    beside = {name: part(found, "cpu") for name, found in (fast | bare).items()}
    yield Figure("Its CPU", ours["cpu"], "ms", beside=beside)

    calls, upstream = bench.size(600, quick=96), [sys.executable, str(ROOT / "benchmarks/probes/mcp_echo.py")]
    ours = per_call(bench, "gateway.relay", None, calls, upstream=upstream)
    for label, peer, name, target in (
        ("mcp-proxy", PROXY, "proxy_relay", Target("below it", 1, relative=True)),
        ("FastMCP", FASTMCP, "fastmcp_relay", Target("at most half", 0.5, relative=True)),
    ):
        beside = {label: part(of(peer, name, calls, upstream=upstream), "cpu")}
        yield Figure("CPU of a call relayed to stdio", ours["cpu"], "ms", target, beside)

    with started(bench, "gateway.local") as (load, process):
        resident = []
        for calls in bench.size((20_000, 200_000), quick=(96, 96)):
            asyncio.run(load.call(calls))
            resident.append(process.memory_info().rss / 1e6)
    yield Figure("Resident memory", resident[1], "MB", Target("under 150 MB", 150))
    yield Figure(f"Its growth over {calls:,} calls", resident[1] - resident[0], "MB", Target("under 5 MB", 5))

    count = bench.size(5000, quick=50)
    with started(bench, "gateway.many", count=count) as (load, _):
        ms = [asyncio.run(load.list_tools(count)) * 1e3 for _ in range(8)]
    yield Figure(f"Listing {count:,} tools", median(ms[1:]), "ms", Target("under 100 ms", 100))
    yield Figure("The first listing of a process", ms[0], "ms")
