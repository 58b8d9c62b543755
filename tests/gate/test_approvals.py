import asyncio
from typing import Annotated

import pytest
from pydantic import AfterValidator

import ferrule
from ferrule import Agent, Conflict, Denied, NotFound, Principal, Rejected, Runtime, Waiting, tool
from ferrule.journal import decisions
from tests.support.waiting import pending


class Store(Agent):
    def __init__(self):
        self._sold = Sales()

    @tool(approval=True)
    async def sell(self, item: str) -> str:
        self._sold.add(item)
        return f"sold {item}"

    @tool(approval=True)
    def sell_now(self, item: str) -> str:
        self._sold.add(item)
        return f"sold {item}"

    @tool(approval=True)
    async def order(self, count: Annotated[int, AfterValidator(lambda n: min(n, 100))], notify: bool = True):
        self._sold.add((count, notify))

    @tool(approval=True)
    async def sell_all(self, items: list):
        self._sold.add(tuple(items))

    @tool(effect="flow")
    async def both(self):
        return await asyncio.gather(self.sell("red"), self.sell("blue"), return_exceptions=True)

    @tool(effect="flow")
    async def twice(self):
        return [await self.sell("red"), await self.sell("red")]

    @tool(effect="flow")
    async def sell_from_the_loop(self):
        return self.sell_now("red")

    async def once_around(self):
        return self.sell_now("red")

    async def approve_myself(self, id: str):
        await ferrule.approve(id)


class Sales:
    """Outside the agent's fields, as a real system is."""

    def __init__(self):
        self.items = []

    def add(self, item):
        self.items.append(item)


async def waiting(*args, **kwargs):
    with pytest.raises(Waiting) as raised:
        await ferrule.run(*args, wait=False, **kwargs)
    return raised.value.approvals


@pytest.mark.parametrize("idle_s", [60, 0.01], ids=["in place", "released"])
async def test_r46_two_approvals_at_once(runtime, idle_s):
    runtime.gate.idle_s = idle_s
    store = Store()
    task = asyncio.create_task(store.both())
    asked = {each.arguments["item"]: each.id for each in await pending(runtime, 2)}
    assert len(set(asked.values())) == 2
    await runtime.reject(asked["blue"], "out of stock", by="the buyer")
    await runtime.approve(asked["red"])
    red, blue = await task
    assert red == "sold red"
    assert isinstance(blue, Rejected)
    assert str(blue) == "store.sell was rejected by the buyer: out of stock"
    assert store._sold.items == ["red"]


async def test_r48_what_is_shown_is_what_runs(runtime):
    store = Store()
    [asked] = await waiting(store.order, count="900", run_id="r")
    assert asked.arguments == {"count": 100, "notify": True}
    await runtime.approve(asked.id)
    await ferrule.run(store.order, count="900", run_id="r")
    assert store._sold.items == [(100, True)]


async def test_r48_an_argument_changed_while_it_waited_needs_a_new_approval(runtime):
    runtime.gate.idle_s = 60
    store, inner = Store(), ["red"]
    task = asyncio.create_task(store.sell_all([inner]))
    [first] = await pending(runtime)
    inner.append("gold")
    await runtime.approve(first.id)
    [second] = await pending(runtime)
    assert (second.arguments, store._sold.items) == ({"items": [["red", "gold"]]}, [])
    await runtime.approve(second.id)
    await task
    assert len(store._sold.items) == 1


async def test_r48_a_default_changed_in_the_code_needs_a_new_approval(runtime):
    def store_with(default):
        class Store(Agent):
            @tool(approval=True)
            async def order(self, notify: bool = default):
                return notify

        return Store()

    [first] = await waiting(store_with(True).order, run_id="r")
    await runtime.approve(first.id)
    [second] = await waiting(store_with(False).order, run_id="r")
    assert second.id != first.id
    assert second.arguments == {"notify": False}


async def test_an_approval_is_used_once(runtime):
    store = Store()
    [first] = await waiting(store.twice, run_id="r")
    decided = await runtime.approve(first.id, by="the buyer")
    assert (decided.status, decided.decided_by) == ("approved", "the buyer")
    assert store._sold.items == [], "approving only records"
    [second] = await waiting(store.twice, run_id="r")
    assert second.id != first.id
    assert store._sold.items == ["red"]
    with pytest.raises(Conflict, match="it was approved by the buyer"):
        await runtime.reject(first.id)


async def test_a_call_that_was_approved_still_meets_todays_policy(runtime, tmp_path):
    store = Store()
    [asked] = await waiting(store.twice, run_id="r")
    await runtime.approve(asked.id)
    with Runtime(project=tmp_path, policy=[{"tool": "store.sell", "then": "deny"}]), pytest.raises(Denied):
        await ferrule.run(store.twice, run_id="r")
    assert store._sold.items == []


@pytest.mark.parametrize("idle_s", [60, 0.01], ids=["in place", "released"])
async def test_an_approval_that_expires_is_a_no(idle_s):
    with Runtime(policy=[{"tool": "store.sell", "then": "ask", "expires": 0.3}]) as runtime:
        runtime.gate.idle_s = idle_s
        store = Store()
        with pytest.raises(Rejected, match="expired"):
            await ferrule.run(store.twice, run_id="r")
        assert await runtime.approvals() == []
        with pytest.raises(Conflict, match="no longer waits"):
            await runtime.approve((await runtime.show("r")).approvals[0].id)
        assert store._sold.items == []


async def test_a_standing_approval_covers_one_tool_of_one_agent_until_it_is_revoked(runtime):
    class Other(Agent):
        def __init__(self):
            self.store = Store()

        @tool(effect="flow")
        async def go(self):
            await self.store.sell("red")

    store = Store()
    [asked] = await waiting(store.twice, run_id="r")
    await runtime.approve(asked.id, always=True)
    assert await ferrule.run(store.twice, run_id="r", wait=False) == ["sold red"] * 2
    assert await waiting(store.order, 1)
    assert await waiting(Other().go)
    assert await waiting(store.twice, tenant="another")
    [standing] = await runtime.admin("approvals.standing")
    assert (standing.agent, standing.tool) == ("store", "store.sell")
    await runtime.admin("approvals.revoke", id=standing.id)
    assert await waiting(store.twice)


async def test_only_a_person_of_the_same_tenant_decides(runtime):
    store = Store()
    [asked] = await waiting(store.twice)
    with pytest.raises(Denied, match="inside a run"):
        await Store().approve_myself(asked.id)
    with pytest.raises(Denied, match="only a person"):
        await decisions.approve(runtime.journal, Principal(), asked.id, always=False)
    with pytest.raises(NotFound):
        await runtime.approve(asked.id, tenant="another")
    assert await runtime.approvals(tenant="another") == []
    assert [each.id for each in await runtime.approvals()] == [asked.id]


async def test_a_sync_method_that_needs_approval_blocks_its_worker_thread(runtime):
    task = asyncio.create_task(asyncio.to_thread(Store().sell_now, "red"))
    await runtime.approve((await pending(runtime))[0].id)
    assert await task == "sold red"


async def test_on_the_loops_thread_it_releases_the_run_under_flows(runtime):
    store = Store()
    task = asyncio.create_task(store.sell_from_the_loop())
    await runtime.approve((await pending(runtime))[0].id)
    assert await task == "sold red"
    assert store._sold.items == ["red"]


async def test_and_otherwise_fails_before_starting_naming_the_fix(runtime):
    store = Store()
    with pytest.raises(Denied, match=r"asyncio\.to_thread"):
        store.sell_now("red")
    with pytest.raises(Denied, match=r"asyncio\.to_thread"):
        await store.once_around()
    assert store._sold.items == []
    assert await runtime.approvals() == []
