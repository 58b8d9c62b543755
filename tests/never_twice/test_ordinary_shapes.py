"""Everyday ways for a flow to reach a tool, none of which may repeat it on a resume."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

import ferrule
from ferrule import Agent, tool
from tests.never_twice.waiting import paused

paid: list[str] = []


class Payer(Agent):
    def pay(self, invoice: str) -> None:
        paid.append(invoice)

    @tool(approval=True)
    async def sign(self) -> None:
        """Waits for a person, so that the flow is entered again."""

    @tool(effect="flow")
    async def in_a_pool(self) -> None:
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(self.pay, "aab"))
        await self.sign()

    @tool(effect="flow")
    async def in_an_executor(self) -> None:
        for invoice in "aab":
            await asyncio.get_running_loop().run_in_executor(None, self.pay, invoice)
        await self.sign()

    @tool(effect="flow")
    async def in_unnamed_runs(self) -> None:
        for invoice in "aab":
            await ferrule.start(Payer, "pay", [invoice]).result()
        await self.sign()


@pytest.mark.parametrize("flow", ["in_a_pool", "in_an_executor", "in_unnamed_runs"])
async def test_a_resume_repeats_no_payment(runtime, flow):
    paid.clear()
    request = await paused(ferrule.run(getattr(Payer(), flow), run_id="r", wait=False))
    await ferrule.approve(request.id)
    await ferrule.run(getattr(Payer(), flow), run_id="r")
    assert sorted(paid) == ["a", "a", "b"]
