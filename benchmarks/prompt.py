"""The size of the first request.

The bytes of the first request's body, as the scripted server receives it. Every loop has the same tools, each
with two typed and documented parameters, and its default settings. The peers send every tool; past a budget,
ferrule sends an index and the model looks the rest up. Sizes do not vary, so each is taken once.
"""

from collections.abc import Iterator
from functools import partial

from benchmarks.harness.bench import Bench
from benchmarks.harness.figures import Figure, Target
from benchmarks.harness.loops import PEERS, start_loop
from benchmarks.harness.model import ScriptedModel
from benchmarks.harness.peers import Peer


def measure(bench: Bench) -> Iterator[Figure]:
    def request_bytes(peer: Peer | None, tools: int) -> float:
        with ScriptedModel() as model, start_loop(bench, peer, model, sizes=[(1, 0)], tools=tools) as probe:
            probe.next()
            return model.first_request_bytes

    def figure(tools: int, target: Target | None = None) -> Figure:
        beside = {peer.name: bench.of_peer(peer, partial(request_bytes, tools=tools)) for peer in PEERS}
        return Figure(f"With {tools:,} tools", request_bytes(None, tools), "bytes", target, beside)

    many, most = bench.size((200, 2000), quick=(20, 40))
    yield figure(3)
    yield (first := figure(many, Target("at most a third of the smallest peer's", 1 / 3, relative=True)))
    yield (second := figure(most))
    yield Figure(f"Growth from {many} to {most:,}", second.value - first.value, "bytes", Target("none", 0))
