"""Waiting for a run to get somewhere."""

import asyncio

import pytest

import ferrule


async def paused(run):
    """The one thing that a run with `wait=False` stops to wait for."""
    with pytest.raises(ferrule.Waiting) as raised:
        await run
    (request,) = raised.value.approvals
    return request


async def asked(runtime):
    async with asyncio.timeout(60):
        while not (requests := await runtime.approvals()):
            await asyncio.sleep(0.005)
    return requests[0]


async def status(runtime, id="r"):
    return (await runtime.show(id)).run.status
