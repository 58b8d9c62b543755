"""An agent whose runs make some calls and then wait for a person, as a flow or as a scripted model's code."""

import time

from ferrule import Agent, FakeLLMClient, tool

CODE = """\
total = 0
for n in range(calls):
    total += await self.add(n)
return_result([total, await self.pay()])
"""


class Desk(Agent, llm=FakeLLMClient(respond=lambda request: CODE)):
    """Adds numbers up, and pays."""

    @tool(effect="once")
    async def add(self, n: int) -> int:
        ADDED.append(n)
        return n + 1

    @tool(approval=True)
    async def pay(self) -> float:
        """Gives the time at which it started."""
        return time.time()

    @tool(effect="flow")
    async def flow(self, calls: int) -> list[float]:
        return [sum([await self.add(n) for n in range(calls)]), await self.pay()]

    async def code(self, calls: int) -> list[float]:
        """Add up, then pay."""
        ...


ADDED: list[int] = []
"""What has really run in this process."""
