"""A sandbox being ready.

From asking for a confined sandbox until its first cell, which makes one call to the host, has returned.
Warm: the median of 50, one after another. Cold: the first in a process, which also starts the forkserver
interpreter; the median of 3 processes.
"""

from collections.abc import Iterator
from statistics import median

from benchmarks.harness.bench import Bench
from benchmarks.harness.figures import Figure, Target


def measure(bench: Bench) -> Iterator[Figure]:
    processes = [bench.ask("sandbox.ready_s", count=count) for count in bench.size((51, 1, 1), quick=(4,))]
    yield Figure("With the forkserver warm", median(processes[0][1:]) * 1e3, "ms", Target("under 20 ms", 20))
    yield Figure("Cold", median(seconds[0] for seconds in processes) * 1e3, "ms")
