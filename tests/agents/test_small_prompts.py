"""However many tools an agent has, its first request stays small. The model here is scripted."""

import pytest

from ferrule import Agent
from tests.support.model_server import ModelServer

pytestmark = pytest.mark.usefixtures("executor")


class Base(Agent):
    """Runs a warehouse."""

    async def work(self, request: str) -> str: ...


def agent_with(count):
    def counter(number):
        def method(self, shelf: str, limit: int = 10) -> int:
            return number

        method.__name__, method.__doc__ = f"count_{number}", f"Count the boxes in aisle {number}."
        return method

    def zap(self, serial: str) -> str:
        """Defrost a freezer.

        Serials start with F.
        """
        return f"{serial} is dry"

    return type("Warehouse", (Base,), {f"count_{n}": counter(n) for n in range(count - 1)} | {"zap": zap})


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
async def test_past_the_budget_the_model_gets_an_index_and_finds_the_rest(provider):
    sizes = []
    for count in (200, 2000):
        steps = ["print(search_tools('defrost freezer'))", "print(doc(self.zap))", "return self.zap('F1')"]
        with ModelServer(steps) as server:
            llm = server.client(provider)
            assert await agent_with(count)(llm).work("Thaw F1") == "F1 is dry"
            await llm.aclose()
        first, searched, read = server.requests
        assert ("search_tools" in first.text, "zap" in first.text) == (True, False)
        assert searched.last_text.startswith("self.zap(serial: str) -> str")
        assert "Serials start with F." in read.last_text
        sizes.append(len(first.body))
    assert sizes[0] == sizes[1] <= 28_000 / 3
