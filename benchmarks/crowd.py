"""Many runs at once.

200 runs of ten steps start together in one warm process, with the server and the tool of the steps
benchmark. The server holds each run's last reply until all have asked for theirs. Memory is read at that
moment, when every history is full and every sandbox is alive, and the time that reading takes is taken off.
Medians of 3 for ferrule and for the peer that is fastest in a first round; the other peers run once.
smolagents has a thread for each run. nooa is left out, since it needs minutes here.
"""

import time
from collections.abc import Iterator
from statistics import median
from typing import NamedTuple

from benchmarks.harness.bench import Bench
from benchmarks.harness.figures import Beside, Figure, Missing, Target
from benchmarks.harness.loops import PEERS, start_loop
from benchmarks.harness.model import ScriptedModel
from benchmarks.harness.peers import NOOA, Peer


class Sample(NamedTuple):
    seconds: float
    mb: float


def measure(bench: Bench) -> Iterator[Figure]:
    runs, steps, rounds = bench.size((200, 10, 3), quick=(4, 2, 1))

    def sample(peer: Peer | None) -> Sample:
        readings: list[Sample] = []

        def read_memory() -> None:
            started, mb = time.perf_counter(), probe.memory_mb()
            readings.append(Sample(time.perf_counter() - started, mb))

        with (
            ScriptedModel(gather=runs, gathered=read_memory) as model,
            start_loop(bench, peer, model, sizes=[(1, 0), (runs, steps)], at_once=True) as probe,
        ):
            probe.next()
            return Sample(probe.next() - readings[0].seconds, readings[0].mb)

    def medians(peer: Peer | None, *taken: Sample) -> Sample:
        samples = [*taken, *(sample(peer) for _ in range(rounds - len(taken)))]
        return Sample(*map(median, zip(*samples, strict=True)))

    def beside(index: int) -> Beside:
        return {peer.name: s if isinstance(s, Missing) else s[index] for peer, s in theirs.items()}

    ours = medians(None)
    theirs = {peer: bench.of_peer(peer, sample) for peer in PEERS if peer is not NOOA}
    if ran := {peer: first for peer, first in theirs.items() if isinstance(first, Sample)}:
        best = min(ran, key=ran.__getitem__)
        theirs[best] = bench.of_peer(best, lambda peer: medians(peer, ran[peer]))
    theirs[NOOA] = Missing("left out", by_design=True)

    target = Target("at most half the best peer", 0.5, relative=True)
    yield Figure(f"Wall time of {runs} runs", ours.seconds, "s", target, beside(0))
    yield Figure("Memory, with the sandboxes", ours.mb, "MB", Target("under 1 GB", 1000), beside(1))
