"""Whatever a run did, the code that made the recording replays it, from the journal and from a file."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress

import pytest

import ferrule
from ferrule import Agent, CodeActConfig, CodeActStrategy, FakeLLMClient, Image, LLMResponse, strategy, tool


class Helper(Agent):
    @strategy(ferrule.PredictStrategy())
    async def mood(self, text: str) -> str:
        """Name the mood."""
        ...


class Clerk(Agent):
    seen: list[int] = []

    def __init__(self, llm=None):
        super().__init__(llm)
        self.helper = Helper()

    @tool(effect="read")
    async def slow(self, seconds: float) -> float:
        await asyncio.sleep(seconds)
        return seconds

    async def broken(self) -> None:
        raise KeyError("gone")

    def note(self, number: int) -> set[str]:
        self.seen.append(number)
        return {"a", "b", "c"}

    @tool(approval=True)
    def sign(self) -> str:
        return "signed"

    @tool(effect="read")
    def photo(self) -> Image:
        return Image.from_bytes(b"\x89PNG\r\n\x1a\n" + bytes(5000), "image/png")

    @tool(effect="read")
    async def count(self) -> AsyncIterator[int]:
        for number in range(3):
            yield number

    @tool(effect="flow")
    async def tally(self) -> list[int]:
        self.seen.append(0)
        return [number async for number in self.count()] + self.seen

    async def inner(self) -> str:
        """Do a part."""
        ...

    @strategy(CodeActStrategy(CodeActConfig(cell_timeout=2)))
    async def handle(self) -> str:
        """Do it."""
        ...


DONE = "return_result('ok')"
SCRIPTS = {
    "gather": [
        "import asyncio\nprint(await asyncio.gather(self.slow(0.05), self.slow(0), asyncio.sleep(0.01)))"
    ],
    "timeout": ["import asyncio\nawait asyncio.wait_for(self.slow(30), 0.05)", "print(await self.slow(0))"],
    "in time": ["import asyncio\nprint(await asyncio.wait_for(self.slow(0), 30))"],
    "abandoned": ["import asyncio\nawait asyncio.gather(self.slow(30), self.broken())", "self.note(1)"],
    "fields": ["print(self.note(1), self.seen)\nself.seen.append(2)", "print(await self.tally(), self.seen)"],
    "nested": ["print(await self.inner())", "self.note(1)\nreturn_result('part')", "print(self.seen)"],
    "other agent": ["print(await self.helper.mood('hm'))", LLMResponse(content='{"value": "calm"}')],
    "media": ["print(self.photo())"],
    "stopped": ["self.note(1)\nwhile True: pass", "print(self.seen)"],
    "mistakes": ["print(", "self.nothing()", "self.seen = 'text'", "self.note(1, 2)", "print(object())"],
    "resumed": ["x = self.note(1)", "print(self.sign(), x, self.seen)"],
}


@pytest.mark.slow
@pytest.mark.parametrize("name", SCRIPTS)
async def test_unchanged_code_is_no_difference(runtime, tmp_path, name):
    model = FakeLLMClient([*SCRIPTS[name], DONE])
    with suppress(ferrule.Waiting):
        await runtime.run(Clerk(model).handle, run_id="r", wait=False)
    for request in await runtime.approvals():
        await runtime.approve(request.id)
    assert await runtime.run(Clerk(model).handle, run_id="r") == "ok"
    recorded = len((await runtime.show("r")).calls)
    for source in ("r", await ferrule.export("r", tmp_path / "r.json")):
        found = await ferrule.replay(source, Clerk)
        assert found.same, str(found)
        assert found.compared + found.unchecked == recorded
