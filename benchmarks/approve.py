"""Going on after an approval.

A run makes three calls and waits. The time is from the start of `approve` in another process until the
approved tool starts. A run that waits in place still has its task and its sandbox; a released one has
neither, and is replayed first. Medians of 11.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from statistics import median

from benchmarks.harness.bench import Bench
from benchmarks.harness.figures import Figure, Target


def measure(bench: Bench) -> Iterator[Figure]:
    def ms(method: str, released: bool) -> float:
        both = {"folder": bench.folder(), "released": released, "rounds": bench.size(11, quick=2)}
        with ThreadPoolExecutor() as thread, bench.start("approve.waiter", method=method, **both) as waiter:
            waiter.next()
            with bench.start("approve.approver", **both) as approver:
                began = thread.submit(approver.next)
                started = waiter.next()
                return float(median(b - a for a, b in zip(began.result(), started, strict=True))) * 1e3

    for method, kind in (("flow", "A flow"), ("code", "Sandbox code")):
        for released, how in ((False, "in place"), (True, "released")):
            yield Figure(f"{kind}, {how}", ms(method, released), "ms", Target("within 100 ms", 100))
