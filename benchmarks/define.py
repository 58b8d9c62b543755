"""Defining an agent.

A fresh process imports ferrule and defines a pydantic model and an agent with two typed tools, an approval
rule and a generation method. The baseline imports asyncio and defines the same model. The interpreter's own
start is in neither. Medians of 9 processes each, taken in turn.
"""

from collections.abc import Iterator
from statistics import median

from benchmarks.harness.bench import Bench
from benchmarks.harness.figures import Figure, Target


def measure(bench: Bench) -> Iterator[Figure]:
    folder = bench.folder()

    def ms(script: str) -> float:
        with bench.python("-m", f"benchmarks.probes.{script}", folder=folder) as probe:
            return float(probe.next()) * 1e3

    pairs = [(ms("define_agent"), ms("define_model")) for _ in range(bench.size(9, quick=1))]
    agent, model = map(median, zip(*pairs, strict=True))
    target = Target("at most twice the baseline", 2, relative=True)
    yield Figure("Import and define", agent, "ms", target, {"asyncio and one model": model})
