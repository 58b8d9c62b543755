"""Opening sandboxes."""

import time

from benchmarks.probes.line import expect
from ferrule.sandbox import Answer, Request, SandboxSpec, open_sandbox


class Doubler:
    async def answer(self, request: Request) -> Answer:
        return Answer([*request.args, *request.args])


async def ready_s(count: int) -> list[float]:
    """Until each sandbox has run a first cell. The first of them also starts the forkserver."""
    names = {"self": {"$": "handle", "ref": "self", "type": "Doubler", "methods": {"double": "sync"}}}
    samples = []
    for n in range(count):
        started = time.perf_counter()
        sandbox = await open_sandbox(SandboxSpec(), Doubler())
        cell = await sandbox.run(f"return self.double({n})", names, time.time())
        samples.append(time.perf_counter() - started)
        await sandbox.close()
        expect(cell.value, [n, n])
    return samples
