"""A process whose runs wait, and another that approves them."""

import asyncio
import random
import time

from benchmarks.probes.desk import Desk
from benchmarks.probes.line import expect, tell
from ferrule import Runtime


async def waiter(method: str, released: bool, rounds: int) -> None:
    """Tells when each approved tool started."""
    async with Runtime() as runtime:
        runtime.gate.idle_s = 0.05 if released else 3600
        tell()
        started = []
        for n in range(rounds):
            total, at = await runtime.run(getattr(Desk(), method), 3, run_id=f"run-{n}")
            expect(total, 6)
            started.append(at)
        tell(started)


async def approver(released: bool, rounds: int) -> list[float]:
    """Gives when each call to `approve` began."""
    chance, began = random.Random(0), []
    async with Runtime() as runtime:
        while len(began) < rounds:
            await asyncio.sleep(0.02)
            for approval in await runtime.approvals():
                # At no fixed moment of the waiter's polling.
                await asyncio.sleep(chance.uniform(0.02, 0.06))
                run = runtime.journal.find(runtime.tenant, runtime.gate.project, approval.run_id)
                if run.status == "waiting" and (run.owner is None) == released:
                    began.append(time.time())
                    await runtime.approve(approval.id)
    return began
