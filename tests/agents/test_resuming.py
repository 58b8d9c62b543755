"""A resumed run sends the model exactly what it would have sent with no pause."""

from typing import Annotated

import pytest
from pydantic import BaseModel

import ferrule
from ferrule import Agent, FakeLLMClient, Image, hidden, tool
from tests.agents.scripts import task_of

pytestmark = pytest.mark.usefixtures("executor")


class Parcel(BaseModel):
    name: str
    route: Annotated[str, hidden] = ""


class Scale:
    def weigh(self) -> int:
        return 3


class Depot(Agent):
    log: list[str] = []

    @tool(effect="read")
    def parcel(self) -> Parcel:
        return Parcel(name="tea", route="north")

    @tool(effect="read")
    def scale(self) -> Scale:
        return Scale()

    @tool(approval=True)
    def send(self, parcel: Parcel) -> str:
        return parcel.route

    async def inspect(self, photo: Image) -> str: ...

    async def label(self, n: int) -> str: ...

    async def dispatch(self) -> str: ...

    @tool(effect="flow")
    async def day(self) -> list[str]:
        photo = Image.from_url("https://example.com/a.png")
        return [await self.inspect(photo), await self.dispatch(), *self.log]


CELLS = {
    "inspect": ["self.log.append('inspected'); return 'fine'"],
    "label": ["self.log.append(f'label {n}'); return str(n)"],
    "dispatch": [
        "p, s = self.parcel(), self.scale(); print(await asyncio.gather(self.label(1), self.label(2)))",
        "p.name = 'jam'; route = self.send(p); print(route, s.weigh())",
        "return route",
    ],
}


def respond(request):
    task = task_of(request)
    since = request.messages[[each.content for each in request.messages].index(task) :]
    return CELLS[task.split()[2]][sum(each.role == "assistant" for each in since)]


@pytest.mark.parametrize("same_agent", [True, False])
async def test_history_fields_records_and_handles_come_back(same_agent):
    depot = Depot(llm := FakeLLMClient(respond=respond))
    with pytest.raises(ferrule.Waiting) as waiting:
        await ferrule.run(depot.day, run_id="r", wait=False)
    before = llm.last_request.messages
    await ferrule.approve(waiting.value.approvals[0].id)
    depot = depot if same_agent else Depot(llm)
    assert await ferrule.run(depot.day, run_id="r") == ["fine", "north", "inspected", "label 1", "label 2"]
    *resent, _, output = llm.last_request.messages
    assert [(m.role, m.content, list(m.tool_calls), list(m.media)) for m in resent] == [
        (m.role, m.content, list(m.tool_calls), list(m.media)) for m in before
    ]
    assert (output.content, llm.call_count) == ("north 3", 6)
