import asyncio

import pytest

import ferrule
from ferrule import Agent, ConfigError, InvalidCall, ToolUnavailableError, tool
from tests.support.kernels import write_tool


@pytest.fixture
async def get(kernel, tmp_path):
    write_tool(tmp_path, "flaky", "def go(self): raise ToolUnavailableError('down')")
    await kernel.boot()
    return kernel.container.get


async def test_state_keeps_copies_by_namespace_until_they_expire(get):
    state, value = get("state"), [1]
    await state.set("list", value)
    await state.set("brief", 1, ttl=0.01)
    await state.set("renewed", 1, "other", ttl=0.01)
    await state.set("renewed", 2, "other")
    value.append(2)
    await asyncio.gather(*(state.increment("n") for _ in range(10)))
    await asyncio.sleep(0.02)
    assert await state.get_all() == {"list": [1], "n": 10}
    assert await state.get("renewed", namespace="other") == 2
    with pytest.raises(InvalidCall, match="not a number"):
        await state.increment("list")
    await state.delete("list")
    await state.clear("other")
    assert (await state.keys(), await state.has("renewed", "other")) == (["n"], False)


async def test_a_secret_setting_reaches_neither_the_journal_nor_the_log(get, runtime, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", "kernel-test-value")
    lines = []
    get("logger").add_sink(lambda level, message, *_: lines.append((level, message)))

    class Reader(Agent):
        config = get("config")

        @tool(effect="flow")
        async def read(self) -> int:
            return len(self.config.get("SHOP_API_KEY"))

    assert await ferrule.run(Reader().read, run_id="r") == 17
    assert [call.name for call in (await runtime.show("r")).calls] == ["reader.read"]
    get("logger").warning("it is kernel-test-value")
    assert lines == [("WARNING", "it is **********")]
    assert get("config").get("SHOP_UNSET", 5) == 5
    with pytest.raises(ConfigError, match="set SHOP_A, SHOP_B in"):
        get("config").require("SHOP_A", "SHOP_API_KEY", "SHOP_B")


async def test_the_registry_and_the_manifest_show_a_dead_tool_as_dead(get, tmp_path):
    with pytest.raises(ToolUnavailableError):
        get("flaky").go()
    assert get("registry").get_system_dump()["tools"]["flaky"] == {"status": "DEAD", "message": "down"}
    assert get("registry").get_metrics()[0]["success"] is False
    assert get("context_manager").refresh()
    assert "`flaky` (Status: DEAD)" in (tmp_path / "AI_CONTEXT.md").read_text()
