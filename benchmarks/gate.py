"""A call through the gate.

An async tool adds one to a number, with validation and the journal on: as a one-call run, and inside a flow.
The bare commit inserts one row in WAL mode with `synchronous = NORMAL`, as a `read` is recorded. A `once`
call waits for one fsync, so DBOS runs in WAL mode with `synchronous = FULL`; its faster kind of step counts.
Medians of 7 rounds of 300 calls. The `once` figures depend on how fast the disk syncs.
"""

from collections.abc import Iterator
from statistics import median

from benchmarks.harness.bench import Bench
from benchmarks.harness.figures import Beside, Figure, Missing, Target
from benchmarks.harness.peers import DBOS


def measure(bench: Bench) -> Iterator[Figure]:
    sizes = {"calls": bench.size(300, quick=20), "rounds": bench.size(7, quick=1)}
    samples = bench.ask("gate.seconds", **sizes)
    us = {kind: median(sample[kind] for sample in samples) * 1e6 for kind in samples[0]}
    target, commit = Target("at most 6 bare commits", 6, relative=True), {"bare commit": us["commit"]}
    yield Figure("`read`, as a one-call run", us["read alone"], "µs", target, commit)
    yield Figure("`read`, inside a run", us["read inside"], "µs", target, commit)

    steps = bench.of_peer(DBOS, lambda peer: bench.ask("dbos_steps.seconds", peer=peer, **sizes))
    dbos: Beside = (
        {"DBOS": steps}
        if isinstance(steps, Missing)
        else {f"DBOS {kind} step": median(seconds) * 1e6 for kind, seconds in steps.items()}
    )
    target = Target("at most a third of a DBOS step", 1 / 3, relative=True)
    yield Figure("`once`, as a one-call run", us["once alone"], "µs", target, dbos)
    yield Figure("`once`, inside a run", us["once inside"], "µs", target, dbos)
