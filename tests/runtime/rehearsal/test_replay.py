"""A replay finds the first difference, and whatever today's code does, nothing runs for real."""

import asyncio
import sqlite3
import threading
import time
import uuid
from contextlib import closing, suppress
from decimal import Decimal
from typing import Annotated

import pytest
from pydantic import Field

import ferrule
from ferrule import Agent, ConfigError, FakeLLMClient, tool
from ferrule.runtime.rehearsal import strict

RAN = []
SETTLE = (
    "total = await self.total('A')\nprint(self.label('A'))",
    "self.refund('A', total)\nreturn_result('ok')",
)


class Desk(Agent):
    @tool(effect="read")
    async def total(self, order: str) -> Decimal:
        RAN.append("total")
        await asyncio.sleep(0.02 if order == "slow" else 0)
        return Decimal("20.50")

    @tool(approval="args.amount > 50")
    def refund(self, order: str, amount: Decimal, currency: str = "USD") -> str:
        RAN.append("refund")
        if order == "gone":
            raise LookupError("no such order")
        return f"refunded {amount}"

    def mail(self, text: str) -> None:
        RAN.append("mail")

    @tool(effect="flow")
    def label(self, order: str) -> str:
        return f"order {order}"

    @tool(effect="flow")
    async def settle(self, order: str) -> str:
        receipt = self.refund(order, await self.total(order))
        self.mail(receipt)
        return receipt

    async def handle(self, request: str) -> str:
        """Settle it."""
        ...


def desk(**methods):
    """The same agent after an edit."""
    return type("Desk", (Desk,), methods)


def settling(function):
    function.__name__ = "settle"
    return desk(settle=tool(effect="flow")(function))


@pytest.fixture
def replayed(runtime):
    """Replays run `r`, and sees to it that no tool ran and that the journal is as it was."""

    def dump():
        with closing(sqlite3.connect(runtime.home / "ferrule.db")) as db:
            return list(db.iterdump())

    async def replay(agent=None):
        before = dump()
        RAN.clear()
        try:
            return await ferrule.replay("r", agent)
        finally:
            assert RAN == []
            assert dump() == before

    return replay


@pytest.fixture
async def settled(runtime):
    await runtime.start(Desk, "settle", ["A"], run_id="r").result()


@pytest.fixture
async def handled(runtime):
    await runtime.run(Desk(llm=FakeLLMClient(SETTLE)).handle, "please", run_id="r")


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(strict, "PATIENCE_S", 0.2)


@pytest.mark.parametrize("agent", [None, Desk, Desk(), Desk().settle, lambda: Desk()])
async def test_unchanged_code_replays_however_its_agent_is_given(settled, replayed, agent):
    found = await replayed(agent)
    assert (found.same, found.compared, found.difference) == (True, 4, None)


async def test_model_written_code_replays_with_no_model(handled, replayed):
    found = await replayed(Desk)
    assert (found.same, found.compared) == (True, 8)


async def test_an_agents_own_model_is_not_asked(handled, replayed):
    model = FakeLLMClient(["return_result('other')"])
    assert (await replayed(Desk(llm=model))).same
    assert model.call_count == 0


async def test_a_run_of_a_hand_built_agent_asks_for_the_agent(handled, replayed):
    with pytest.raises(ConfigError, match=r"built by hand.*agent="):
        await replayed()


async def test_other_arguments_are_shown_side_by_side(settled, replayed):
    async def settle(self, order: str):
        return self.refund(order, await self.total(order) * 2)

    found = await replayed(settling(settle))
    difference = found.difference
    assert (difference.kind, difference.within) == ("arguments", ["desk.settle"])
    assert (difference.recorded.arguments["amount"], difference.today.arguments["amount"]) == (
        "20.50",
        "41.00",
    )
    rows = [" ".join(line.split()) for line in str(found).splitlines()]
    assert '! amount = "20.50" | amount = "41.00"' in rows
    assert 'order = "A" | order = "A"' in rows


@pytest.mark.parametrize("extra", ["total", "mail"])
async def test_an_added_call_is_reported_and_not_made(settled, replayed, extra):
    async def settle(self, order: str):
        total = await self.total(order)
        with suppress(BaseException):
            await self.total("B") if extra == "total" else self.mail("hello")
        self.mail("and again")
        return self.refund(order, total)

    difference = (await replayed(settling(settle))).difference
    assert (difference.kind, difference.today.name) == ("added", f"desk.{extra}")
    assert difference.recorded.name == "desk.refund"


async def test_a_missing_last_call_is_reported(settled, replayed):
    async def settle(self, order: str):
        return self.refund(order, await self.total(order))

    difference = (await replayed(settling(settle))).difference
    assert (difference.kind, difference.recorded.name, difference.today) == ("missing", "desk.mail", None)


async def test_a_missing_read_is_reported_though_a_resume_would_skip_it(settled, replayed):
    async def settle(self, order: str):
        self.mail(self.refund(order, Decimal("20.5")))

    difference = (await replayed(settling(settle))).difference
    assert (difference.kind, difference.recorded.name) == ("missing", "desk.total")
    assert difference.today.name == "desk.refund"


async def test_async_calls_in_another_order_are_a_difference(runtime, replayed, impatient):
    def asking(*orders):
        async def settle(self):
            for order in orders:
                await self.total(order)

        return settling(settle)

    await runtime.run(asking("A", "B")().settle, run_id="r")
    difference = (await replayed(asking("B", "A"))).difference
    assert (difference.recorded.arguments, difference.today.arguments) == ({"order": "A"}, {"order": "B"})


async def test_another_final_result_is_reported(settled, replayed):
    async def settle(self, order: str):
        return (await Desk.settle(self, order)).upper()

    difference = (await replayed(settling(settle))).difference
    assert difference.kind == "result"
    assert (difference.recorded.result, difference.today.result) == ("refunded 20.50", "REFUNDED 20.50")


async def test_a_flow_inside_a_cell_that_comes_out_differently_is_reported(handled, replayed):
    @tool(effect="flow")
    def label(self, order: str) -> str:
        return f"#{order}"

    difference = (await replayed(desk(label=label))).difference
    assert (difference.kind, difference.within) == ("outcome", ["desk.handle", "execute_python"])
    assert (difference.recorded.result, difference.today.result) == ("order A", "#A")


async def test_a_cell_that_comes_out_differently_is_reported(runtime, replayed):
    model = FakeLLMClient(["print(self.LIMIT)", "return_result('ok')"])
    await runtime.run(desk(LIMIT=5)(llm=model).handle, "please", run_id="r")
    difference = (await replayed(desk(LIMIT=6))).difference
    assert difference.kind == "outcome"
    assert (difference.recorded.result, difference.today.result) == ({"output": "5"}, {"output": "6"})


async def test_a_result_that_no_longer_fits_shows_what_the_model_would_be_told(handled, replayed):
    async def handle(self, request: str) -> int:
        """Settle it."""
        ...

    difference = (await replayed(desk(handle=handle))).difference
    assert (difference.kind, difference.today.name) == ("added", "the model")
    assert "Not accepted" in difference.today.arguments["told"]


async def test_a_removed_tool_is_reported_with_what_the_cell_says(handled, replayed):
    difference = (await replayed(desk(refund=None))).difference
    assert (difference.kind, difference.recorded.name) == ("missing", "desk.refund")
    assert difference.today.result["failed"]


async def test_arguments_that_todays_signature_refuses_are_reported(handled, replayed):
    def refund(self, order: str, amount: Annotated[Decimal, Field(le=10)], currency: str = "USD"):
        RAN.append("refund")

    difference = (await replayed(desk(refund=refund))).difference
    assert difference.kind == "refused"
    assert "amount" in difference.today.error


async def test_the_runs_own_arguments_may_be_refused(settled, replayed):
    async def settle(self, order: int):
        return order

    assert (await replayed(settling(settle))).difference.kind == "refused"


async def test_a_changed_default_differs_and_a_new_optional_parameter_does_not(settled, replayed):
    def refund(self, order: str, amount: Decimal, currency: str = "EUR"):
        RAN.append("refund")

    assert (await replayed(desk(refund=refund))).difference.kind == "arguments"

    def refund(self, order: str, amount: Decimal, currency: str = "USD", note: str = ""):
        RAN.append("refund")

    assert (await replayed(desk(refund=refund))).same


async def test_a_default_that_is_new_every_time_is_no_difference(runtime, replayed):
    def mail(self, text: str, key: Annotated[uuid.UUID, Field(default_factory=uuid.uuid4)]):
        RAN.append("mail")

    await runtime.run(desk(mail=mail)().settle, "A", run_id="r")
    assert (await replayed(desk(mail=mail))).same


async def test_a_call_that_was_refused_replays_as_refused(runtime, replayed):
    model = FakeLLMClient(["self.refund('A', 'eighty')", "self.label(order=[])", "return_result('no')"])
    await runtime.run(Desk(llm=model).handle, "please", run_id="r")
    assert (await replayed(Desk)).same


async def test_a_flow_that_is_now_a_tool_is_not_entered(handled, replayed):
    @tool(effect="read")
    def label(self, order: str) -> str:
        RAN.append("label")

    assert (await replayed(desk(label=label))).same


async def test_calls_inside_a_tool_are_counted_as_unchecked(runtime, replayed):
    def both(self) -> None:
        self.mail("one")
        self.mail("two")

    await runtime.run(desk(both=both)().both, run_id="r")
    found = await replayed(desk(both=both))
    assert (found.same, found.compared, found.unchecked) == (True, 1, 2)
    assert "Not checked: 2 calls" in str(found)


async def test_a_failed_run_must_fail_in_the_same_way(runtime, replayed):
    with pytest.raises(LookupError):
        await runtime.run(Desk().settle, "gone", run_id="r")
    assert (await replayed(Desk)).same

    async def settle(self, order: str):
        with suppress(LookupError):
            await Desk.settle(self, order)

    difference = (await replayed(settling(settle))).difference
    assert (difference.kind, difference.recorded.error) == ("result", "LookupError: no such order")


def refunding(amount):
    async def settle(self):
        await self.total("A")
        self.mail(await asyncio.to_thread(self.refund, "A", amount))

    return settling(settle)


async def test_a_waiting_run_replays_up_to_the_call_that_waits(runtime, replayed, impatient):
    with pytest.raises(ferrule.Waiting) as waiting:
        await runtime.run(refunding(80)().settle, run_id="r", wait=False)
    await runtime.approve(waiting.value.approvals[0].id)
    found = await replayed(refunding(80))
    assert (found.same, found.status, found.compared) == (True, "waiting", 3)
    assert (await replayed(refunding(90))).difference.kind == "arguments"


async def test_a_rejected_call_is_rejected_again_without_asking(runtime, replayed):
    with pytest.raises(ferrule.Waiting) as waiting:
        await runtime.run(refunding(80)().settle, run_id="r", wait=False)
    await runtime.reject(waiting.value.approvals[0].id, "too much")
    with pytest.raises(ferrule.Rejected):
        await runtime.run(refunding(80)().settle, run_id="r")
    assert (await replayed(refunding(80))).same


async def test_an_unknown_outcome_is_not_reconciled(runtime, replayed):
    def look_up(key):
        RAN.append("reconcile")

    @tool(reconcile=look_up)
    def refund(self, order: str, amount: Decimal):
        raise TimeoutError

    agent = type("Desk", (refunding(1),), {"refund": refund})
    with pytest.raises(ferrule.Waiting):
        await runtime.run(agent().settle, run_id="r", wait=False)
    assert "reconcile" in RAN
    assert (await replayed(agent)).same


async def test_a_run_that_an_outage_interrupted_replays_as_far_as_it_came(runtime, replayed):
    def respond(request):
        if len(request.messages) > 2:
            raise ferrule.ModelUnavailable("down")
        return SETTLE[0]

    with pytest.raises(ferrule.ModelUnavailable):
        await runtime.run(Desk(llm=FakeLLMClient(respond=respond)).handle, "please", run_id="r")
    found = await replayed(Desk)
    assert (found.same, found.status) == (True, "interrupted")
    assert not await replayed(desk(total=None))


async def test_concurrent_calls_end_in_the_recorded_order(runtime, replayed):
    async def settle(self):
        ended = []

        async def one(order):
            await self.total(order)
            ended.append(order)

        await asyncio.gather(*map(one, ["slow", "a", "b", "a"]))
        return ended

    await runtime.run(settling(settle)().settle, run_id="r")
    assert (await replayed(settling(settle))).same


async def test_a_call_that_the_flow_timed_out_is_timed_out_again(runtime, replayed):
    @tool(effect="read")
    async def total(self, order: str):
        RAN.append("total")
        await asyncio.sleep(60)

    async def settle(self):
        with suppress(TimeoutError):
            await asyncio.wait_for(self.total("A"), 0.1)
        self.mail("late")

    agent = type("Desk", (settling(settle),), {"total": total})
    await runtime.run(agent().settle, run_id="r")
    assert (await replayed(agent)).same


async def test_the_sandboxs_clock_and_chance_and_the_agents_fields_repeat(runtime, replayed):
    code = "import random, time\nself.notes.append(random.random() + time.time())\n"
    code += "return_result(str(self.notes))"
    agent = desk(notes=[], __annotations__={"notes": list[float]})
    await runtime.run(agent(llm=FakeLLMClient([code])).handle, "please", run_id="r")
    assert (await replayed(agent)).same


async def test_a_read_is_not_repeated_for_its_live_object(runtime, replayed):
    @tool(effect="read")
    def connect(self):
        RAN.append("connect")
        return threading.Event()

    async def settle(self):
        return self.connect().is_set()

    agent = type("Desk", (settling(settle),), {"connect": connect})
    await runtime.run(agent().settle, run_id="r")
    assert "live object" in (await replayed(agent)).difference.message


async def test_a_constructor_calls_no_tool(settled, replayed):
    def __init__(self):
        with suppress(Exception):
            self.mail("built")

    with pytest.raises(ConfigError, match=r"desk\.mail is called outside it"):
        await replayed(desk(__init__=__init__))


async def test_a_thread_with_no_context_calls_no_tool_even_afterwards(settled, replayed):
    def later(agent):
        time.sleep(0.2)
        with suppress(ConfigError):
            agent.mail("from a thread")

    threads = []

    async def settle(self, order: str):
        threads.extend([threading.Thread(target=later, args=[self]), threading.Timer(30, self.mail, ["due"])])
        for thread in threads:
            thread.start()
        return await Desk.settle(self, order)

    with suppress(ConfigError):
        await replayed(settling(settle))
    for thread in threads:
        thread.join()
    assert RAN == []


async def test_a_task_that_outlives_the_replay_calls_no_tool(settled, replayed):
    go, tasks = asyncio.Event(), []

    async def later(agent):
        await go.wait()
        agent.mail("afterwards")

    async def settle(self, order: str):
        tasks.append(asyncio.create_task(later(self)))
        return await Desk.settle(self, order)

    assert (await replayed(settling(settle))).same
    go.set()
    with pytest.raises(ConfigError, match="outside"):
        await tasks[0]
    assert RAN == []


async def test_child_runs_are_answered_from_their_outcomes_and_compared(runtime, replayed):
    def parent(*orders):
        async def settle(self):
            named = [await runtime.run(Desk().settle, order, run_id=f"child-{order}") for order in orders]
            started = await ferrule.start(Desk, "label", ["Z"])
            return [*named, await started.result()][-2:]

        return settling(settle)

    await runtime.run(parent("A", "B")().settle, run_id="r")
    assert (await replayed(parent("A", "B"))).same
    assert (await replayed(parent("A", "C"))).difference.kind == "arguments"
    assert (await replayed(parent("A", "B", "C"))).difference.kind == "added"
    assert (await replayed(parent("B"))).difference.kind == "missing"


async def test_the_real_runtime_is_current_again_afterwards(settled, replayed):
    await replayed()
    Desk().mail("for real")
    assert RAN == ["mail"]
