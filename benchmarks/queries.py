"""Listing and showing runs in a large journal.

A run of 100 calls is recorded, and its rows are copied until the journal holds a million calls. A fresh
process then calls the operations behind `runs` and `show`, with the file in the OS's cache. Starting the
command and drawing its output are not counted. Medians of 9.
"""

from collections.abc import Iterator
from statistics import median

from benchmarks.harness.bench import Bench
from benchmarks.harness.figures import Figure, Target


def measure(bench: Bench) -> Iterator[Figure]:
    both = {"folder": bench.folder(), "copies": bench.size(10_000, quick=60)}
    yield Figure("Recorded", bench.ask("queries.fill", **both), "calls")
    for name, seconds in bench.ask("queries.seconds", rounds=bench.size(9, quick=2), **both).items():
        yield Figure(name, median(seconds) * 1e3, "ms", Target("under 100 ms", 100))
