"""What replayed calls changed is put back, or named as lost."""

import asyncio

import pytest

import ferrule
from ferrule import Agent, FakeLLMClient, tool
from ferrule.gate import recording
from tests.never_twice.ledger import Ledger
from tests.never_twice.lives import attempt
from tests.never_twice.programs import writer
from tests.never_twice.waiting import paused


@pytest.fixture
def in_a_new_process(nursery, world):
    async def resume(method):
        assert nursery.run(world, attempt, method=method).startswith("Waiting")
        with ferrule.Runtime(home=world / "home", project=world) as runtime:
            await runtime.approve((await runtime.approvals())[0].id)
        return nursery.run(world, attempt, method=method)

    return resume


async def test_fields_and_stateful_tools_come_back_with_their_types(in_a_new_process, world):
    assert await in_a_new_process("stateful") == [
        "Basket(lines=[Line(price=Decimal('1.50'), due=datetime.date(2031, 2, 3))])",
        r"{'a': [(1, b'\xff')], 'b': [2]}",
        "{'x'}",
        "{1: None}",
        "False",
    ]
    assert Ledger(world).read("effect") == ["shopped", "wired"]


async def test_what_cannot_come_back_is_named(in_a_new_process):
    field, large, result = await in_a_new_process("lossy")
    assert "Worker.lock (a live lock) was lost" in field
    assert "Worker.large (a value of more than 256 KB) was lost" in large
    assert "a lock was lost" in result


async def test_sandbox_variables_clock_randomness_and_set_order_come_back(
    runtime, executor, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    draw = "[time.time(), random.random(), str(uuid.uuid4()), str(datetime.datetime.now()), *set('abcdefg')]"
    modules = "datetime, random, time, uuid"
    if executor == "monty":  # which has no uuid
        draw, modules = draw.replace("str(uuid.uuid4()), ", ""), modules.removesuffix(", uuid")
    script = [
        f"import {modules}\ndrawn = {draw}",
        f"time.sleep(0.01)\ndrawn += {draw}\nawait self.pay(repr(drawn))\nawait self.wire('wired')",
    ]
    agent = writer(executor)
    request = await paused(ferrule.run(agent(llm=FakeLLMClient(script)).work, "x", run_id="r", wait=False))
    await ferrule.approve(request.id)
    drawn = await ferrule.run(agent(llm=FakeLLMClient(["return repr(drawn)"])).work, "x", run_id="r")
    assert Ledger().read("effect") == [drawn, "wired"]


class Keeper(Agent):
    def __init__(self, log):
        self.log, self.count, self._own = log, 0, []

    async def add(self, line: str) -> None:
        self.log.append(line)
        self._own.append(line)
        self.count += 1

    @tool(approval=True)
    async def close(self) -> None:
        self.log.append("closed")

    @tool(effect="flow")
    async def work(self) -> list:
        self.count += 10
        self._own.append("flow")
        await self.add("a")
        await self.add("a")
        self._own.append("flow again")
        await self.close()
        return [self.count, self._own]


@pytest.mark.parametrize("same_agent", [True, False])
async def test_a_shared_list_is_neither_rewound_nor_added_to_twice(runtime, same_agent):
    keeper = Keeper(log := ["old"])
    await ferrule.approve((await paused(ferrule.run(keeper.work, run_id="r", wait=False))).id)
    log.append("someone else's")
    keeper = keeper if same_agent else Keeper(log)
    assert await ferrule.run(keeper.work, run_id="r") == [12, ["flow", "a", "a", "flow again"]]
    assert keeper.log is log
    assert log == ["old", "a", "a", "someone else's", "closed"]


async def test_a_finished_run_leaves_a_new_agent_as_it_left_the_old_one(runtime):
    await ferrule.approve((await paused(ferrule.run(Keeper([]).work, run_id="r", wait=False))).id)
    for _ in range(2):
        await ferrule.run((keeper := Keeper([])).work, run_id="r")
        assert (keeper.count, keeper.log) == (12, ["a", "a", "closed"])


async def test_a_handle_is_found_by_its_path_or_by_repeating_its_read(runtime):
    class Drawer:
        def name(self) -> str:
            return "drawer"

    class Desk(Agent):
        def __init__(self):
            self._drawer = Drawer()

        async def own(self) -> Drawer:
            return self._drawer

        @tool(effect="read")
        async def fresh(self) -> Drawer:
            return Drawer()

        @tool(approval=True)
        async def close(self) -> None:
            return None

        @tool(effect="flow")
        async def work(self) -> list:
            own, fresh = await self.own(), await self.fresh()
            await self.close()
            return [own is self._drawer, fresh.name()]

    await ferrule.approve((await paused(ferrule.run(Desk().work, run_id="r", wait=False))).id)
    assert await ferrule.run(Desk().work, run_id="r") == [True, "drawer"]


@pytest.mark.parametrize("lost", [False, True], ids=["finished", "resolved"])
async def test_a_timeout_does_not_strike_because_the_replay_is_waiting_for_another_branch(runtime, lost):
    paid, reached = [], asyncio.Event()

    class Two(Agent):
        @tool(effect="read")
        async def look(self) -> None:
            reached.set()

        async def pay(self) -> None:
            paid.append("paid")
            await reached.wait()
            if lost and len(paid) == 1:
                raise ConnectionResetError

        @tool(approval=True)
        async def close(self) -> None:
            return None

        @tool(effect="flow")
        async def work(self) -> None:
            async def impatient():
                try:
                    await asyncio.wait_for(self.pay(), 0.05 if paid else 60)
                except TimeoutError:
                    await self.pay()

            async def sleepy():
                await asyncio.sleep(0.2)
                await self.look()

            await asyncio.gather(impatient(), sleepy())
            await self.close()

    if lost:
        await ferrule.resolve((await paused(ferrule.run(Two().work, run_id="r", wait=False))).id, "done")
    await ferrule.approve((await paused(ferrule.run(Two().work, run_id="r", wait=False))).id)
    await ferrule.run(Two().work, run_id="r")
    assert paid == ["paid"]


async def test_a_flow_that_sleeps_for_long_is_not_taken_to_have_diverged(runtime, monkeypatch):
    monkeypatch.setattr(recording, "MAX_PATIENCE_S", 0)

    class Sleeper(Keeper):
        @tool(effect="flow")
        async def work(self) -> None:
            await asyncio.sleep(0.8)
            await self.add("a")
            await self.close()

    await ferrule.approve((await paused(ferrule.run(Sleeper([]).work, run_id="r", wait=False))).id)
    await ferrule.run(Sleeper(log := []).work, run_id="r")
    assert log == ["a", "closed"]


async def test_branches_that_share_a_list_fill_it_in_the_same_order(runtime):
    class Racer(Keeper):
        @tool(effect="read")
        async def look(self, n: int) -> int:
            await asyncio.sleep(0.01 * n)
            return n

        @tool(effect="flow")
        async def work(self) -> None:
            seen = []

            async def branch(n):
                seen.append(await self.look(n) if n else n)

            tasks = [asyncio.create_task(branch(n)) for n in (1, 0, 30)]
            await asyncio.wait([tasks[0], tasks[2]], return_when=asyncio.FIRST_COMPLETED)
            await self.add(str(seen))
            await asyncio.gather(*tasks)
            await self.close()

    await ferrule.approve((await paused(ferrule.run(Racer(first := []).work, run_id="r", wait=False))).id)
    await ferrule.run(Racer(again := []).work, run_id="r")
    assert again == [*first, "closed"]


async def test_a_flow_is_entered_at_the_same_moment_however_busy_the_disk_is(runtime):
    order = []

    class Pair(Keeper):
        @tool(effect="flow")
        async def side(self) -> None:
            order.append("flow")
            await self.close()

        @tool(effect="flow")
        async def work(self) -> None:
            async def beside():
                order.append("beside")

            await asyncio.gather(self.add("its intent waits for the disk"), self.side(), beside())

    await ferrule.approve((await paused(ferrule.run(Pair([]).work, run_id="r", wait=False))).id)
    await ferrule.run(Pair([]).work, run_id="r")
    assert order == ["flow", "beside"] * 2


async def test_a_finished_flow_is_restored_only_after_its_neighbour_has_acted(runtime):
    class Pair(Keeper):
        @tool(effect="read")
        async def look(self, wait_for_count: bool) -> None:
            await asyncio.sleep(0)
            while wait_for_count and not self.count:
                await asyncio.sleep(0)

        @tool(effect="flow")
        async def side(self) -> None:
            await self.look(True)

        @tool(effect="flow")
        async def work(self) -> int:
            async def counting():
                await self.look(False)
                self.count += 1

            await asyncio.gather(self.side(), counting())
            await self.close()
            return self.count

    await ferrule.approve((await paused(ferrule.run(Pair([]).work, run_id="r", wait=False))).id)
    assert await ferrule.run(Pair([]).work, run_id="r") == 1


async def test_a_counter_that_branches_of_a_flow_share_loses_no_count(runtime):
    class Counter(Keeper):
        @tool(effect="read")
        async def look(self, n: int) -> None:
            for _ in range(10 * n + 1):  # so that each ends while others' outcomes are on their way
                await asyncio.sleep(0)

        @tool(effect="flow")
        async def work(self) -> int:
            async def branch(n):
                await self.look(n)
                self.count += 1

            await asyncio.gather(*map(branch, range(10)))
            await self.close()
            return self.count

    await ferrule.approve((await paused(ferrule.run(Counter([]).work, run_id="r", wait=False))).id)
    assert await ferrule.run(Counter([]).work, run_id="r") == 10


async def test_a_read_that_timed_out_times_out_again(runtime):
    paid, looks = [], []

    class Impatient(Agent):
        @tool(effect="read")
        async def look(self) -> str:
            looks.append(1)
            await asyncio.sleep(60 if len(looks) == 1 else 0)
            return "quick this time"

        @tool(approval="args.name == 'last'")
        async def pay(self, name: str) -> None:
            paid.append(name)

        @tool(effect="flow")
        async def work(self) -> None:
            try:
                await self.pay(await asyncio.wait_for(self.look(), 0.05))
            except TimeoutError:
                await self.pay("fallback")
            await self.pay("last")

    await ferrule.approve((await paused(ferrule.run(Impatient().work, run_id="r", wait=False))).id)
    await ferrule.run(Impatient().work, run_id="r")
    assert paid == ["fallback", "last"]
