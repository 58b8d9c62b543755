"""A process in which more and more runs wait for a person."""

import asyncio
import gc
import sys
from contextlib import suppress

from benchmarks.probes.desk import Desk
from benchmarks.probes.line import expect, tell
from ferrule import Runtime, Waiting

AT_ONCE = 100


async def pile_up(totals: list[int]) -> None:
    """Tells how many blocks Python has allocated when each of `totals` runs wait."""

    async def start(n: int) -> None:
        with suppress(Waiting):
            await runtime.start(Desk, "flow", [0], run_id=f"run-{n}").result(wait=False)

    def released() -> int:
        sql = "SELECT count(*) FROM runs WHERE status = 'waiting' AND owner IS NULL"
        return int(runtime.journal.db.read(sql)[0][0])

    async with Runtime() as runtime:
        for before, total in zip([0, *totals], totals, strict=False):
            for first in range(before, total, AT_ONCE):
                await asyncio.gather(*map(start, range(first, min(first + AT_ONCE, total))))
            while released() < total:
                await asyncio.sleep(0.1)
            await asyncio.sleep(0.1)
            gc.collect()
            tell(sys.getallocatedblocks())
        [approval] = runtime.handle("run-0").approvals
        await runtime.approve(approval.id)
        expect((await runtime.handle("run-0").result())[0], 0)
