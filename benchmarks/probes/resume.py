"""Recording a long run, and resuming it in another process."""

from contextlib import suppress
from time import perf_counter

from benchmarks.probes.desk import ADDED, Desk
from benchmarks.probes.line import expect
from ferrule import Runtime, Waiting


async def record(method: str, calls: int) -> None:
    async with Runtime() as runtime:
        with suppress(Waiting):
            await runtime.run(getattr(Desk(), method), calls, run_id="long", wait=False)
        [approval] = await runtime.approvals()
        await runtime.approve(approval.id)
    expect(len(ADDED), calls)


async def seconds(method: str, calls: int) -> float:
    async with Runtime() as runtime:
        started = perf_counter()
        total, _ = await runtime.run(getattr(Desk(), method), calls, run_id="long", wait=False)
        took = perf_counter() - started
    expect((total, ADDED), (calls * (calls + 1) // 2, []))
    return took
