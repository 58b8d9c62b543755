import pytest

import ferrule
from ferrule import Agent, Chat, ConfigError, MCPManager, NotFound, tool
from tests.agents.scripts import all_told, script, text


class Clerk(Agent):
    def __init__(self):
        super().__init__()
        self.desk = MCPManager.managed("mock")

    @tool(effect="flow")
    async def whose(self) -> str:
        return (await self.desk.process())["env"]["OWNER"]


async def test_code_can_name_a_server_that_is_only_available(stored):
    await stored.add(state="available")
    assert await Clerk().desk.get_sum(1, 2) == "3"
    await stored("configure", "mock", state="off")
    with pytest.raises(ConfigError, match="mcp enable mock"):
        Clerk()
    with pytest.raises(NotFound, match="did you mean mock"):
        MCPManager.managed("mok")


async def test_a_run_uses_its_own_tenants_server(stored, runtime):
    await stored.add(tenant="acme", env={"OWNER": "acme"})
    assert await runtime.start(Clerk, "whose", tenant="acme").result() == "acme"
    await stored.add(env={"OWNER": "default"})
    assert await runtime.run(Clerk().whose, tenant="acme") == "acme"
    assert await Clerk().whose() == "default"


async def test_a_replay_knows_the_server_and_does_not_start_it(stored, runtime, mocks):
    await stored.add(env={"OWNER": "me"})
    await runtime.start(Clerk, "whose", run_id="r").result()
    assert (await ferrule.replay("r", Clerk)).same
    assert (len(mocks.sent("initialize")), len(mocks.called("process"))) == (1, 1)


async def test_the_default_assistant_has_the_everywhere_servers(stored, mocks):
    await stored.add("my-desk")
    await stored.add("private", state="available")
    llm = script("print(await self.my_desk.get_sum(20, 22))", text("Done."))
    async with ferrule.Runtime(model=llm):
        await Chat().send("Add them")
    assert mocks.called("get-sum")[0]["params"]["arguments"] == {"a": 20, "b": 22}
    assert "my_desk" in all_told(llm) and "private" not in all_told(llm)
