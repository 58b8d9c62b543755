"""Listing a large skill library.

The library holds 2,000 generated skills of about 5 kB, one in ten with front matter that is not valid YAML. A
fresh process opens a runtime and calls the operation behind `skills list`. The first call is cold: it imports
the admin operations and reads every file, from the OS's cache. Each later call looks at every file again, to
notice a change. Starting the command and drawing its output are not counted. Medians of 5 processes.
"""

from collections.abc import Iterator
from statistics import median

from benchmarks.harness.bench import Bench
from benchmarks.harness.figures import Figure, Target


def measure(bench: Bench) -> Iterator[Figure]:
    both = {"folder": bench.folder(), "count": bench.size(2000, quick=20)}
    bench.ask("skills.fill", **both)
    samples = [bench.ask("skills.seconds", rounds=10, **both) for _ in range(bench.size(5, quick=1))]
    yield Figure("Cold", median(each[0] for each in samples) * 1e3, "ms", Target("under 1 s", 1000))
    warm = median(median(each[1:]) for each in samples)
    yield Figure("After that", warm * 1e3, "ms", Target("under 50 ms", 50))
