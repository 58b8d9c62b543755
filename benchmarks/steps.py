"""CPU per agent step.

A step is one model call and one trivial tool call, against a scripted chat-completions server in another
process that answers at once. The CPU time of a whole run, its start and its last reply included, is divided
by its steps. ferrule's includes its forkserver, its sandboxes and the journal, and its tool is a
`once` call; no peer has a process sandbox or a journal. smolagents runs its `CodeAgent`. Medians of 3 batches
after a warm-up: 20 runs of 10 steps and 2 of 100 for ferrule, and half as many for each peer.
"""

from collections.abc import Iterator
from statistics import median

from benchmarks.harness.bench import Bench
from benchmarks.harness.figures import Figure, Missing, Target
from benchmarks.harness.loops import PEERS, start_loop
from benchmarks.harness.model import ScriptedModel
from benchmarks.harness.peers import Peer


def measure(bench: Bench) -> Iterator[Figure]:
    short, long = bench.size((10, 100), quick=(3, 6))

    def cpu_ms(peer: Peer | None) -> dict[int, float]:
        # The OS counts CPU time in ticks of 10 ms, so the cheaper a step, the more of them a batch needs.
        total = long * (1 if peer else 2)
        sizes = [(total // steps, steps) for steps in (short, long)] * bench.size(3, quick=1)
        samples: dict[int, list[float]] = {short: [], long: []}
        with ScriptedModel() as model, start_loop(bench, peer, model, sizes=[(2, 3), *sizes]) as probe:
            probe.next()
            for runs, steps in sizes:
                before = probe.cpu_s()
                probe.next()
                samples[steps].append((probe.cpu_s() - before) / (runs * steps) * 1e3)
        return {steps: median(values) for steps, values in samples.items()}

    ours, theirs = cpu_ms(None), {peer.name: bench.of_peer(peer, cpu_ms) for peer in PEERS}
    for steps, target in (
        (short, Target("below every peer", 1, relative=True)),
        (long, Target("at most half the best peer", 0.5, relative=True)),
    ):
        beside = {name: ms if isinstance(ms, Missing) else ms[steps] for name, ms in theirs.items()}
        yield Figure(f"In a run of {steps} steps", ours[steps], "ms", target, beside)
