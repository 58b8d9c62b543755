"""The kernel.

A tool's method adds one to an `int`. It is called through its proxy outside a run, with checks and metrics
on, no rules and tracing off, and the figure is what that takes beyond calling the object itself. Medians of 7
rounds of 20,000 calls. The boot is the first of a process, with no compiled files: it finds and imports 200
tools of three methods each, half with a sync `setup`, sets them up and writes `AI_CONTEXT.md`. Median of 5.
"""

from collections.abc import Iterator
from statistics import median

from benchmarks.harness.bench import Bench
from benchmarks.harness.figures import Figure, Target


def measure(bench: Bench) -> Iterator[Figure]:
    samples = bench.ask("kernel.overhead", calls=bench.size(20_000, quick=50), rounds=bench.size(7, quick=1))
    for kind in ("sync", "async"):
        extra = median(sample[kind] for sample in samples) * 1e6
        yield Figure(f"What the proxy adds to a call, {kind}", extra, "µs", Target("at most 15 µs", 15))
    boots = [bench.ask("kernel.boot", tools=bench.size(200, quick=4)) for _ in range(bench.size(5, quick=1))]
    yield Figure("Booting 200 tools", median(boots) * 1e3, "ms", Target("under 1 s", 1000))
