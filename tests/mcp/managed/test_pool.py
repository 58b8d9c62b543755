import asyncio
import sys

import pytest

import ferrule
from ferrule import ConfigError, Denied, NotFound, Unavailable
from tests.support.mcp_mocks import SDK_SCRIPT
from tests.support.waiting import is_gone, pending, until


async def test_only_everywhere_servers_join_the_catalog(stored, runtime, mocks):
    await stored.add(state="available")
    assert await stored.catalog() == []
    with pytest.raises(NotFound, match="enable mock --everywhere"):
        await runtime.call("mock.echo", {"text": "hi"})
    assert not mocks.sent("initialize")
    await stored("configure", "mock", state="everywhere")
    assert await runtime.call("mock.echo", {"text": "hi"}) == "hi"
    assert (await stored.catalog(query="sum"))[0] == "mock.get-sum"
    with pytest.raises(NotFound, match=r"did you mean mock\.echo"):
        await runtime.call("mock.ecko")


async def test_a_listing_starts_no_known_server_and_a_call_only_its_own(stored, runtime, mocks):
    for name in ("one", "two"):
        await stored.add(name)
        await stored("test", name)
    await stored.add("three", state="available")
    assert {"one.echo", "two.echo"} <= set(await stored.catalog())
    assert len(mocks.sent("initialize")) == 2
    await stored("configure", "three", state="everywhere")
    await asyncio.gather(*(runtime.call("two.echo", {"text": str(n)}) for n in range(3)))
    assert len(mocks.sent("initialize")) == 3


async def test_r17_bad_servers_spoil_no_listing_and_are_not_waited_for_again(stored, runtime, mocks):
    await stored.add("good")
    await stored.add("mute", "mute", connect_timeout_s=0.3)
    await stored("add", "dead", command="sh", args=["-c", "exit 4"])
    await stored("configure", "dead", state="everywhere")
    assert {name.partition(".")[0] for name in await stored.catalog()} == {"good"}
    failures = {each.name: each.failure for each in await stored("list")}
    codes = {name: each and each.code for name, each in failures.items()}
    assert codes == {"dead": "MCP_COMMAND_START_FAILED", "good": None, "mute": "MCP_TIMEOUT"}
    with ferrule.Runtime() as later:
        assert "good.echo" in [each.name for each in await later.admin("tools.list")]
        assert await later.call("good.echo", {"text": "hi"}) == "hi"
        assert len(await later.admin("mcp.problems")) == 2
    assert {each.name: each.failure for each in await stored("list")} == failures
    with pytest.raises(Unavailable, match="MCP server dead"):
        await runtime.call("dead.echo")


async def test_a_server_that_failed_is_asked_again_after_its_back_off(stored, mocks, tmp_path, monkeypatch):
    script = f'test -e {tmp_path}/up && exec "$@"'
    await stored("add", "late", command="sh", args=["-c", script, "sh", sys.executable, *mocks.args()])
    await stored("configure", "late", state="everywhere")
    assert await stored.catalog() == []
    (tmp_path / "up").touch()
    assert await stored.catalog() == []
    monkeypatch.setattr("ferrule.mcp.managed.pool.FIRST_RETRY_S", 0)
    async with asyncio.timeout(30):
        while not await stored.catalog():
            pass


async def test_twenty_connect_at_once_and_one_that_hangs_delays_none(stored, runtime, mocks, tmp_path):
    # None gets as far as speaking until all twenty have been started.
    (folder := tmp_path / "started").mkdir()
    script = f'touch {folder}/$0; until [ $(ls {folder} | wc -l) = 20 ]; do sleep 0.2; done; exec "$@"'
    await stored.add("a-mute", "mute", connect_timeout_s=600)
    for name in (names := [f"s{n}" for n in range(20)]):
        await stored("add", name, command="sh", args=["-c", script, name, sys.executable, *mocks.args()])
        await stored("configure", name, state="everywhere")
    listing = asyncio.create_task(stored.catalog())
    await until(lambda: all(runtime.servers.operations(runtime.tenant, name) for name in names))
    assert await runtime.call("s19.echo", {"text": "hi"}) == "hi" and not listing.done()
    listing.cancel()


async def test_r18_names_with_dots_reach_their_own_server_or_are_reported(stored, runtime, mocks):
    await stored.add("a", stored.define("a", **{"b.c": "", "b.d": ""}))
    await stored.add("a.b", stored.define("ab", c="", **{"get-page_text": ""}))
    assert sorted(await stored.catalog()) == ["a.b.d", "a.b.get-page_text"]
    assert "two sources claim the name a.b.c" in (await stored("problems"))[0]
    with pytest.raises(ConfigError, match=r"server a and the MCP server a\.b"):
        await runtime.call("a.b.c")
    await stored("configure", "a.b", tools_off=["c"])
    for name in ("a.b.c", "a.b.get-page_text"):
        await runtime.call(name)
    assert [each["params"]["name"] for each in mocks.sent("tools/call")] == ["b.c", "get-page_text"]


async def test_settings_hold_in_other_projects_and_on_their_live_connections(stored, mocks, tmp_path_factory):
    await stored.add()
    with ferrule.Runtime(project=tmp_path_factory.mktemp("elsewhere")) as other:
        pid = (await other.call("mock.process"))["pid"]
        await stored("configure", "mock", ask="destructive", trusted=True, tools_off=["get_sum"])
        with pytest.raises(ferrule.Waiting):
            await other.call("mock.process", wait=False)
        with pytest.raises(Denied, match="switched off"):
            await other.call("mock.get-sum", {"a": 1, "b": 2})
        assert await other.call("mock.echo", {"text": "hi"}) == "hi"
        assert (await other.admin("tools.list"))[0].effect == "read"
        assert len(mocks.sent("initialize")) == 1
    assert is_gone(pid)


async def test_switching_a_server_off_ends_it_and_refuses_an_approved_call(stored, runtime, mocks):
    await stored.add()
    pid = (await runtime.call("mock.process"))["pid"]
    await stored("configure", "mock", ask="all")
    call = asyncio.create_task(runtime.call("mock.echo", {"text": "hi"}))
    [waiting] = await pending(runtime)
    await stored("configure", "mock", state="off")
    await until(lambda: is_gone(pid))
    await runtime.approve(waiting.id)
    with pytest.raises(Denied, match="switched off"):
        await call
    assert not mocks.called("echo") and len(mocks.sent("initialize")) == 1


async def test_tenants_have_their_own_servers(stored, runtime):
    await stored.add(tenant="acme")
    assert await stored("list") == [] and await stored.catalog() == []
    with pytest.raises(NotFound):
        await runtime.call("mock.echo", {"text": "hi"})
    assert await runtime.call("mock.echo", {"text": "hi"}, tenant="acme") == "hi"


async def test_only_allowed_variables_are_expanded_and_only_at_launch(stored, runtime, monkeypatch):
    await stored.add(env={"A": "${ONE}", "B": "${TWO}", "C": "${TWO:-plain}"}, allow=["ONE"])
    assert "ONE is not set" in (await stored("test", "mock")).error
    with pytest.raises(Unavailable, match="ONE is not set"):
        await runtime.call("mock.process")
    monkeypatch.setenv("ONE", "${TWO}-1")
    monkeypatch.setenv("TWO", "2")
    env = (await runtime.call("mock.process"))["env"]
    assert (env["A"], env["B"], env["C"], "ONE" in env) == ("${TWO}-1", "${TWO}", "plain", False)
    await stored("configure", "mock", allow=["TWO"], forbid=["ONE"])
    env = (await runtime.call("mock.process"))["env"]
    assert (env["A"], env["B"], env["C"]) == ("${ONE}", "2", "2")


@pytest.mark.slow
async def test_resources_and_prompts_join_too(stored, runtime):
    await stored("add", "notes", command=sys.executable, args=[str(SDK_SCRIPT)])
    await stored("test", "notes")
    await stored("configure", "notes", state="everywhere", tools_off=["get_prompt"])
    names = await stored.catalog()
    assert "notes.list_prompts" in names and "notes.get_prompt" not in names
    assert await runtime.call("notes.read_resource", {"uri": "note://first"}) == "the first note"


@pytest.mark.slow
async def test_a_change_of_settings_makes_anew_only_the_operations_that_it_bears_on(stored, runtime):
    async def echo(**settings):
        await stored("configure", "mock", **settings)
        return runtime.servers.operations(runtime.tenant, "mock")["echo"]

    await stored.add()
    await stored.catalog()
    assert await echo(timeout_s=5) is await echo(timeout_s=6)
    assert (await echo(trusted=True)).effect == "read" and (await echo(ask="all")).approval
