"""The memory of waiting runs.

One process starts background runs, 100 at a time, that each wait for an approval. It is read when 1,000 wait
and when 11,000 do, so the difference is what 10,000 cost a warm process. They should cost nothing, but the
page caches of SQLite's two connections fill up to 2 MB each as the file grows. Afterwards the oldest run is
approved, and must finish. Taken once.
"""

from collections.abc import Iterator

from benchmarks.harness.bench import Bench
from benchmarks.harness.figures import Figure, Target


def measure(bench: Bench) -> Iterator[Figure]:
    warm, more = bench.size((1000, 10_000), quick=(10, 30))
    with bench.start("waiting.pile_up", totals=[warm, warm + more]) as probe:
        blocks_before, mb_before = probe.next(), probe.memory_mb()
        blocks, mb = probe.next() - blocks_before, probe.memory_mb() - mb_before
        probe.next()
    yield Figure(f"Growth for {more:,} runs", mb, "MB", Target("at most the 4 MB of page caches", 4))
    yield Figure("Python's allocations kept for each run", blocks / more, "", Target("none (under 0.1)", 0.1))
