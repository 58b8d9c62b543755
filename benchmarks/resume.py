"""Resuming a long run.

A run makes its `once` calls, from a flow or from one cell of sandbox code, and then waits for an approval.
Once that is given, a fresh process opens a copy of the home. The time is from its call to resume until the
result, so it includes what is imported on first use and, for code, starting the forkserver. No recorded call
may run again. Medians of 3 processes.
"""

import shutil
from collections.abc import Iterator
from statistics import median

from benchmarks.harness.bench import Bench
from benchmarks.harness.figures import Figure, Target


def measure(bench: Bench) -> Iterator[Figure]:
    def seconds(method: str, calls: int) -> float:
        folder, recorded, samples = bench.folder(), bench.folder() / "home", []
        bench.ask("resume.record", folder=folder, method=method, calls=calls)
        (folder / "home").rename(recorded)
        for _ in range(bench.size(3, quick=1)):
            shutil.copytree(recorded, folder / "home")
            samples.append(bench.ask("resume.seconds", folder=folder, method=method, calls=calls))
            shutil.rmtree(folder / "home")
        return float(median(samples))

    few, many = bench.size((1000, 10_000), quick=(5, 50))
    for method, kind in (("flow", "a flow"), ("code", "sandbox code")):
        short = seconds(method, few)
        yield Figure(f"{few:,} calls of {kind}", short, "s", Target("under 1 s", 1))
        target, beside = Target("at most 12 times that", 12, relative=True), {f"{few:,} calls": short}
        yield Figure(f"{many:,} calls of {kind}", seconds(method, many), "s", target, beside)
