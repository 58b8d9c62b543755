"""The memory of waiting runs.

One warm process starts background runs, 100 at a time, that each wait for an approval. It is read when 1,000,
6,000 and 11,000 wait. The target is judged on what Python keeps allocated. Resident memory (RSS) is given
in two halves, because it also holds SQLite's page caches, which grow with the file until they are full.
Afterwards the oldest run is approved, and must finish. Taken once.
"""

from collections.abc import Iterator

from benchmarks.harness.bench import Bench
from benchmarks.harness.figures import Figure, Target


def measure(bench: Bench) -> Iterator[Figure]:
    warm, half = bench.size((1000, 5000), quick=(10, 15))
    totals = [warm, warm + half, warm + 2 * half]
    with bench.start("waiting.pile_up", totals=totals) as probe:
        blocks, mb = zip(*[(probe.next(), probe.resident_mb()) for _ in totals], strict=True)
        probe.next()
    kept = (blocks[2] - blocks[0]) / (2 * half)
    yield Figure("Allocations kept for each waiting run", kept, "", Target("none (under 0.1)", 0.1))
    yield Figure(f"RSS growth for the first {half:,} runs", mb[1] - mb[0], "MB")
    yield Figure(f"RSS growth for the next {half:,}", mb[2] - mb[1], "MB")
