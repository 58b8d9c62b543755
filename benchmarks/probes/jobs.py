"""Gives an agent loop its jobs, and checks their results."""

import asyncio
import importlib
import itertools
from time import perf_counter

from benchmarks.probes.line import expect, tell


async def batches(loop: str, url: str, sizes: list[list[int]], tools: int = 3, at_once: bool = False) -> None:
    """Each of `sizes` is a number of runs, and the steps that each takes."""
    numbers = itertools.count(1)
    async with importlib.import_module(f"benchmarks.probes.loops.{loop}").opened(url, tools) as run:

        async def job(steps: int) -> None:
            number = next(numbers)
            expect(await run(f"Job {number}: take {steps} steps."), f"job {number} is done")

        for runs, steps in sizes:
            started = perf_counter()
            if at_once:
                await asyncio.gather(*(job(steps) for _ in range(runs)))
            else:
                for _ in range(runs):
                    await job(steps)
            tell(perf_counter() - started)
