import asyncio

import pytest

import ferrule
from ferrule import Agent, Conflict, InvalidCall, NotFound, Runtime, Unavailable, Waiting, tool
from tests.support.waiting import pending, until

paid: list[tuple[str, int]] = []
doors: dict[str, asyncio.Event] = {}


class Desk(Agent):
    @tool(approval="args.amount > 100")
    async def pay(self, amount: int) -> int:
        paid.append((ferrule.current_call().principal.tenant, amount))
        return amount

    @tool(effect="read")
    async def pause(self) -> None:
        await doors["out"].wait()

    @tool(effect="flow")
    async def settle(self, amount: int, slow: bool = False) -> int:
        if amount < 0:
            raise KeyError("negative")
        done = await self.pay(amount)
        if slow:
            await self.pause()
        return done


@pytest.fixture(autouse=True)
def _fresh():
    paid.clear()
    doors["out"] = asyncio.Event()


@pytest.fixture
def opened(tmp_path):
    return lambda: Runtime(project=tmp_path)


async def test_a_handle_gives_status_approvals_and_result(opened):
    async with opened():
        run = await ferrule.start(Desk, Desk.settle, {"amount": 500})
        with pytest.raises(Waiting) as waiting:
            await run.result(wait=False)
        assert (run.status, run.approvals, paid) == ("waiting", waiting.value.approvals, [])
        await ferrule.approve(run.approvals[0].id)
        assert await run.result(wait=False) == await run.result() == 500
        assert (run.status, run.approvals, len(paid)) == ("completed", [], 1)


async def test_a_refusal_is_raised_at_the_start_and_a_failure_by_the_result(opened):
    async with opened() as runtime:
        with pytest.raises(InvalidCall):
            await runtime.start(Desk, "settle", {"amount": "lots"}, run_id="r")
        for _ in range(2):
            run = await runtime.start(Desk, "settle", [-1], run_id="r")
            with pytest.raises(KeyError, match="negative"):
                await run.result()
        with pytest.raises(Conflict, match="other arguments"):
            await runtime.start(Desk, "settle", [1], run_id="r")


@pytest.mark.parametrize("factory", [Desk, lambda: Desk()])
async def test_equal_starts_share_one_run(opened, factory):
    async with opened() as runtime:
        handles = [await runtime.start(factory, "settle", [500], run_id="r") for _ in range(3)]
        results = asyncio.gather(*(handle.result() for handle in handles))
        await runtime.approve((await pending(runtime))[0].id)
        assert (await results, len(paid)) == ([500] * 3, 1)


async def test_tenants_have_their_own_ids_and_approvals(opened):
    async with opened() as runtime:
        first, second = [await runtime.start(Desk, "settle", [500], run_id="r", tenant=t) for t in "ab"]
        [approval] = await until(lambda: second.approvals and first.approvals)
        with pytest.raises(NotFound):
            await runtime.approve(approval.id, tenant="b")
        with pytest.raises(NotFound):
            runtime.handle("r")
        await runtime.approve(approval.id, tenant="a")
        await until(lambda: first.status == "completed")
        assert (second.status, paid) == ("waiting", [("a", 500)])


async def test_waiting_runs_hold_no_task(opened):
    async with opened() as runtime:
        before = len(asyncio.all_tasks())
        handles = [await runtime.start(Desk, "settle", [500]) for _ in range(20)]
        await until(lambda: all(h.status == "waiting" for h in handles))
        await until(lambda: len(asyncio.all_tasks()) == before + 1)


async def test_a_caller_that_gives_up_leaves_the_run_going(opened):
    async with opened() as runtime:
        with pytest.raises(Waiting) as waiting:
            await runtime.start(Desk, "settle", [500, True], run_id="r").result(wait=False)
    async with opened() as runtime:
        await runtime.approve(waiting.value.approvals[0].id)
        caller = asyncio.create_task(runtime.handle("r").result())
        await until(lambda: paid)
        caller.cancel()
        await asyncio.wait([caller])
        doors["out"].set()
        await until(lambda: runtime.handle("r").status == "completed")


async def test_a_run_cut_short_by_closing_is_carried_on_by_a_runtime_that_is_open_already(opened):
    async with opened() as successor:
        successor.carry_on()
        async with opened() as runtime:
            run = await runtime.start(Desk, "settle", [5, True], run_id="r")
            caller = asyncio.create_task(run.result())
            await until(lambda: paid)
        with pytest.raises(Unavailable, match="runtime was closed"):
            await caller
        with pytest.raises(Conflict, match="closed"):
            runtime.start(Desk, "settle", [5])
        doors["out"].set()
        await until(lambda: successor.handle("r").status == "completed")
    assert len(paid) == 1


async def test_closing_with_grace_lets_runs_finish(opened):
    async with opened() as runtime:
        await runtime.start(Desk, "settle", [5, True], run_id="r")
        asyncio.get_running_loop().call_later(0.05, doors["out"].set)
        await runtime.aclose(grace_s=60)
    async with opened() as runtime:
        assert runtime.handle("r").status == "completed"


async def test_carrying_on_leaves_a_run_that_its_caller_stopped(opened):
    async with opened() as runtime:
        target, factory = runtime.target(Desk, "settle")
        options = runtime.options(id="stopped", factory=factory)
        caller = asyncio.create_task(runtime.gate.call(target, [5, True], options=options))
        await until(lambda: paid)
        caller.cancel()
        await asyncio.wait([caller])
        with pytest.raises(Waiting) as waiting:
            await runtime.start(Desk, "settle", [500], run_id="decided").result(wait=False)
    async with opened() as runtime:
        await runtime.approve(waiting.value.approvals[0].id)
        runtime.carry_on()
        await until(lambda: runtime.handle("decided").status == "completed")
        assert runtime.handle("stopped").status == "interrupted"


def test_starting_without_a_loop_names_the_fix(runtime):
    with pytest.raises(Conflict, match="from async code"):
        runtime.start(Desk, "settle", [5])
