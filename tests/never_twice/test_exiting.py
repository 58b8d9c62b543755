import asyncio

import pytest

import ferrule
from ferrule import Agent, tool
from tests.support.waiting import pending


class Till(Agent):
    @tool(approval=True)
    async def pay(self) -> str:
        return "paid"

    @tool(effect="flow")
    async def settle(self) -> list[str]:
        return await asyncio.gather(self.pay(), self.pay())

    async def settle_once(self) -> str:
        return await self.pay()


@pytest.mark.parametrize("order", [list, reversed], ids=["oldest first", "newest first"])
async def test_a_loop_that_shuts_down_leaves_the_run_waiting_for_the_same_approvals(runtime, order):
    runtime.gate.idle_s = 60
    others = asyncio.all_tasks()
    started = asyncio.create_task(ferrule.run(Till().settle, run_id="r"))
    asked = await pending(runtime, 2)
    tasks = sorted(asyncio.all_tasks() - others, key=lambda task: int(task.get_name().split("-")[1]))
    for task in order(tasks):
        task.cancel()
    await asyncio.wait(tasks)
    assert started.cancelled()
    assert [run.status for run in await runtime.runs()] == ["waiting"]
    for request in asked:
        await runtime.approve(request.id)
    assert await ferrule.run(Till().settle, run_id="r", wait=False) == ["paid", "paid"]


async def test_a_caller_that_has_to_wait_under_a_once_call_is_told_although_it_asked_not_to(runtime):
    told = []
    runtime.gate.ask = lambda request, waits: told.append((request.tool, waits))
    task = asyncio.create_task(ferrule.run(Till().settle_once, wait=False))
    await runtime.approve((await pending(runtime))[0].id)
    assert (await task, told) == ("paid", [("till.pay", True)])
