"""Calls to an MCP server.

One stdio server on the official SDK echoes a word. The bare SDK client calls one process of it, and ferrule
another, as one-call runs with validation and the journal on. The three kinds take turns; medians of 9 rounds
of 200 calls. Connecting is timed on 20 copies of a server that sleeps for 1 s before it starts, with and
without a 21st that never answers; one after another they would take over 20 s. Medians of 3.
"""

from collections.abc import Iterator
from statistics import median

from benchmarks.harness.bench import Bench
from benchmarks.harness.figures import Figure, Target


def measure(bench: Bench) -> Iterator[Figure]:
    samples = bench.ask(
        "mcp_client.call_seconds", calls=bench.size(200, quick=5), rounds=bench.size(9, quick=1)
    )
    us = {kind: median(sample[kind] for sample in samples) * 1e6 for kind in samples[0]}
    bare = {"bare SDK client": us["bare"]}
    yield Figure("`read` call", us["read"], "µs", Target("at most 1.3 times bare", 1.3, relative=True), bare)
    yield Figure("`once` call", us["once"], "µs", beside=bare)

    count = bench.size(20, quick=2)
    samples = bench.ask("mcp_client.connect_seconds", servers=count, rounds=bench.size(3, quick=1))
    s = {kind: median(sample[kind] for sample in samples) for kind in samples[0]}
    yield Figure(f"Connecting {count} servers", s["healthy"], "s")
    target = Target("no slower, within a fifth", 1.2, relative=True)
    yield Figure("The same beside a dead one", s["beside dead"], "s", target, {"without it": s["healthy"]})
