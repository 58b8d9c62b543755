"""Middleware wraps every call on an agent, every request and every cell. The models here are scripted."""

import asyncio
import threading
from dataclasses import replace

import pytest

import ferrule
from ferrule import Agent, ConfigError, InvalidCall, LLMResponse, ModelUnavailable, tool
from tests.agents.scripts import all_told, last_told, result, script, text


class Mailer(Agent):
    def __init__(self, llm=None):
        super().__init__(llm)
        self._ferrule_done = []  # a name that a resume leaves alone, so this lists what really ran

    def send(self, count: int, notify: bool = True) -> int:
        self._ferrule_done.append((count, notify, threading.get_ident()))
        return count

    @tool(approval=True)
    async def blast(self, count: int, notify: bool = True) -> int:
        self._ferrule_done.append((count, notify))
        return count

    def audit(self, what: str) -> None:
        self._ferrule_done.append(what)

    async def slow(self) -> None:
        self._ferrule_done.append("slow")
        await asyncio.Event().wait()

    async def tag(self, first: str, /, *rest: int, last: str = "z") -> list:
        return [first, *rest, last]

    @tool(effect="flow")
    async def campaign(self, count: int) -> int:
        return await self.blast(count=str(count))

    @tool(effect="flow")
    async def impatient(self) -> None:
        await self.slow()

    async def work(self) -> int | None: ...


async def cap(ctx, nxt):
    if ctx.method_name in ("send", "blast"):
        await asyncio.sleep(0.001)
        ctx.kwargs["count"] = min(ctx.kwargs["count"], 100)
    return await nxt(ctx)


async def approve(method, *args):
    with pytest.raises(ferrule.Waiting) as waiting:
        await ferrule.run(method, *args, run_id="r", wait=False)
    await ferrule.approve(waiting.value.approvals[0].id)
    return waiting.value.approvals[0].arguments


async def test_r48_the_approver_sees_what_middleware_made_and_exactly_that_runs():
    mailer = Mailer()
    mailer.event_manager.intercept("agent_call", cap)
    assert await approve(mailer.campaign, 900) == {"count": 100, "notify": True}
    assert await ferrule.run(mailer.campaign, 900, run_id="r", wait=False) == 100
    assert mailer._ferrule_done == [(100, True)]


async def test_r48_another_change_after_the_approval_needs_a_new_one():
    mailer = Mailer()
    remove = mailer.event_manager.intercept("agent_call", cap)
    await approve(mailer.campaign, 900)
    remove()
    assert await approve(mailer.campaign, 900) == {"count": 900, "notify": True}
    assert mailer._ferrule_done == []


async def test_a_sync_call_meets_middleware_that_awaits_and_stays_on_its_thread():
    mailer = Mailer()
    mailer.event_manager.intercept("agent_call", cap)
    assert mailer.send(count="900") == 100
    elsewhere = await asyncio.to_thread(lambda: (mailer.send(count=7), threading.get_ident()))
    assert mailer._ferrule_done == [(100, True, threading.get_ident()), (7, True, elsewhere[1])]


async def test_calls_from_the_code_are_intercepted_with_validated_values(executor):
    mailer, seen = Mailer(script("self.send('3'); return self.send(4, notify=False)")), []

    async def note(ctx, nxt):
        seen.append((ctx.method_name, ctx.args, ctx.kwargs))
        return await nxt(ctx)

    mailer.event_manager.intercept("agent_call", note)
    assert await mailer.work() == 4
    assert seen == [("work", (), {}), ("send", (3,), {"notify": True}), ("send", (4,), {"notify": False})]


async def test_the_first_is_outermost_and_changes_are_validated_again():
    mailer = Mailer()

    def adding(item):
        async def add(ctx, nxt):
            ctx.args = (*ctx.args, item)
            ctx = await nxt(ctx)
            ctx.result.append(f"after {item}")
            return ctx

        return add

    mailer.event_manager.intercept("agent_call", adding("2"))
    mailer.event_manager.intercept("agent_call", adding(3))
    assert await mailer.tag("a", 1) == ["a", 1, 2, 3, "z", "after 3", "after 2"]
    mailer.event_manager.intercept("agent_call", adding("many"))
    with pytest.raises(InvalidCall, match="many"):
        await mailer.tag("a")


def test_middleware_may_block_or_answer_but_not_vanish_or_repeat_an_effect():
    async def block(ctx, nxt):
        raise PermissionError("not today")

    async def answer(ctx, nxt):
        ctx.result = None
        return ctx

    async def vanish(ctx, nxt):
        return ctx

    async def twice(ctx, nxt):
        return await nxt(await nxt(ctx))

    def send(middleware):
        remove = mailer.event_manager.intercept("agent_call", middleware)
        try:
            return mailer.send(1)
        finally:
            remove()

    mailer = Mailer()
    assert send(answer) is None
    with pytest.raises(PermissionError, match="not today"):
        send(block)
    with pytest.raises(RuntimeError, match=r"vanish must .* or set ctx\.result"):
        send(vanish)
    assert mailer._ferrule_done == []
    with pytest.raises(RuntimeError, match="not safe to repeat"):
        send(twice)
    assert len(mailer._ferrule_done) == 1
    with pytest.raises(ConfigError, match="did you mean agent_call"):
        mailer.event_manager.intercept("agent_calls", block)


async def test_effects_of_the_middleware_itself_are_not_repeated_by_a_resume():
    async def audit(ctx, nxt):
        if ctx.method_name == "blast":
            ctx.agent.audit("before")
        return await nxt(ctx)

    mailer = Mailer()
    mailer.event_manager.intercept("agent_call", audit)
    await approve(mailer.campaign, 5)
    assert await ferrule.run(mailer.campaign, 5, run_id="r", wait=False) == 5
    assert mailer._ferrule_done == ["before", (5, True)]


async def test_an_effect_that_middleware_cuts_off_has_an_unknown_outcome():
    async def give_up(ctx, nxt):
        if ctx.method_name != "slow":
            return await nxt(ctx)
        task = asyncio.create_task(nxt(ctx))
        while not mailer._ferrule_done:
            await asyncio.sleep(0.001)
        task.cancel()
        await asyncio.wait([task])
        raise TimeoutError

    mailer = Mailer()
    mailer.event_manager.intercept("agent_call", give_up)
    with pytest.raises(ferrule.Waiting) as waiting:
        await ferrule.run(mailer.impatient, run_id="r", wait=False)
    assert [each.kind for each in waiting.value.approvals] == ["unknown"]


async def test_the_code_is_told_that_an_effect_happened_when_its_result_is_blocked(executor):
    async def withhold(ctx, nxt):
        if (await nxt(ctx)).method_name == "send":
            raise PermissionError("private")
        return ctx

    mailer = Mailer(llm := script("self.send(1)", result(None)))
    mailer.event_manager.intercept("agent_call", withhold)
    await mailer.work()
    assert "send did run, but its result was withheld" in last_told(llm)


async def test_llm_middleware_changes_one_request_and_may_answer_or_try_again():
    def flaky(request):
        if llm.call_count == 1:
            raise ModelUnavailable("busy")
        return result(1)

    async def retry(ctx, nxt):
        ctx.messages.append({"role": "user", "content": "Be brief."})
        ctx.params["temperature"] = 0.5
        try:
            return await nxt(ctx)
        except ModelUnavailable:
            return await nxt(ctx)

    async def canned(ctx, nxt):
        ctx.response = LLMResponse(content="2")
        return ctx

    mailer = Mailer(llm := ferrule.FakeLLMClient(respond=flaky))
    mailer.event_manager.intercept("llm_call", retry)
    assert await mailer.work() == 1
    assert (last_told(llm), llm.last_request.temperature) == ("Be brief.", 0.5)
    assert not mailer.events.query(query="brief")
    mailer.event_manager.intercept("llm_call", canned)
    assert (await mailer.work(), llm.call_count) == (2, 2)


async def test_cell_middleware_changes_the_code_and_what_the_model_is_told(executor):
    async def edit(ctx, nxt):
        if "forbidden" in ctx.code:
            ctx.result = "That is not allowed."
            return ctx
        ctx.code = ctx.code.replace("tea", "jam")
        ctx = await nxt(ctx)
        ctx.result = replace(ctx.result, text=ctx.result.text.upper())
        return ctx

    mailer = Mailer(llm := script("print('tea')", "self.audit('forbidden')", text("1")))
    mailer.event_manager.intercept("execute_python", edit)
    await mailer.work()
    assert all_told(llm).endswith("JAM\nThat is not allowed.")
    assert mailer._ferrule_done == []
