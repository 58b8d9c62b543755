"""The agent loops that are compared: ferrule's, and each peer's."""

from typing import Any

from benchmarks.harness.bench import Bench
from benchmarks.harness.model import ScriptedModel
from benchmarks.harness.peers import NOOA, OPENAI_AGENTS, PYDANTIC_AI, SMOLAGENTS, Peer
from benchmarks.harness.process import Probe

PEERS = (OPENAI_AGENTS, SMOLAGENTS, PYDANTIC_AI, NOOA)


def start_loop(bench: Bench, peer: Peer | None, model: ScriptedModel, **args: Any) -> Probe:
    """Each `next()` of the probe carries out one batch of jobs, and gives the seconds that it took."""
    loop = peer.name.replace("-", "_") if peer else "ferrule"
    return bench.start("jobs.batches", peer=peer, loop=loop, url=model.url, **args)
