import asyncio
import os
import socket
import subprocess
import sys
import threading
from contextlib import AsyncExitStack
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ferrule
from ferrule import Agent, ConfigError, LimitExceeded, ModelUnavailable, Price, tool
from ferrule.journal import budgets, runs
from ferrule.journal.budgets import to_dollars
from tests.support.model_server import HANG_UP, Error, ModelServer, Reply

# Input is free, so a reply of 20 tokens costs $0.02, and one of up to 100 has $0.10 reserved for it.
PRICES = '[prices."openai/scripted"]\ninput = 0\noutput = 1000\n'
DONE = Reply(calls=[("return_result", {"result": 7})])


class Counter(Agent):
    async def count(self) -> int:
        """Count."""
        ...

    @tool(effect="flow")
    async def delegate(self, times: int, cap: str | None = None) -> int:
        ids = [f"child-{n}" for n in range(times)]
        return sum([await ferrule.run(Counter().count, run_id=id, max_cost=cap) for id in ids])

    @tool(effect="flow")
    async def hand_off(self) -> None:
        ferrule.start(Counter, "count", run_id="later")


def three_turns(request):
    return "x = 1" if request.turn < 2 else DONE


@pytest.fixture
async def serve(tmp_path):
    """Opens a runtime whose model is the scripted server, priced in ferrule.toml."""
    async with AsyncExitStack() as stack:

        async def serve(script, prices=PRICES):
            (tmp_path / "ferrule.toml").write_text(prices)
            server = stack.enter_context(ModelServer(script))
            runtime = ferrule.Runtime(project=tmp_path, model=server.client(max_tokens=100))
            return await stack.enter_async_context(runtime), server

        yield serve


def account(runtime, run_id):
    """What the run's budget has spent, and what is still reserved."""
    db = runtime.journal.db
    balance = budgets.balance(db, runs.named(db, runtime.tenant, runtime.gate.project, run_id).budget)
    return str(to_dollars(balance.spent)), balance.reserved


async def test_each_call_records_its_cost_at_the_projects_prices(serve):
    runtime, _ = await serve(three_turns, '[prices."openai/scripted"]\ninput = 3\noutput = 15\n')
    await runtime.run(Counter().count, run_id="r")
    shown = await runtime.show("r")
    assert [call.cost for call in shown.calls if call.kind == "model"] == [Decimal("0.0006")] * 3
    assert shown.run.cost == Decimal("0.0018")


async def test_a_listed_model_is_priced_with_no_settings(runtime):
    with ModelServer([DONE]) as server:
        llm = ferrule.CompletionClient("openai/gpt-4o", f"{server.url}/v1", "key")
        await runtime.run(Counter(llm).count, run_id="r", max_cost=1)
        await llm.aclose()
    assert (await runtime.show("r")).run.cost == Decimal("0.00045")
    assert server.requests[0].json["max_tokens"] == 16_384


async def test_an_unpriced_model_runs_without_a_cap_and_is_refused_under_one(serve):
    runtime, server = await serve([DONE, DONE], prices="")
    with pytest.raises(ConfigError, match=r'no known price.*\[prices."openai/scripted"\]'):
        await runtime.run(Counter().count, run_id="capped", max_cost=5)
    assert not server.requests
    await runtime.run(Counter().count, run_id="free")
    assert [call.cost for call in (await runtime.show("free")).calls if call.kind == "model"] == [None]

    runtime.gate.prices = {"openai/scripted": Price(0, 0)}
    assert await runtime.run(Counter().count, run_id="capped", max_cost=0) == 7


async def test_a_capped_run_goes_on_under_a_higher_cap_and_buys_nothing_twice(serve):
    runtime, server = await serve(three_turns)
    with pytest.raises(LimitExceeded, match=r"cap of \$0.13: \$0.04 is spent.* up to \$0.10"):
        await runtime.start(Counter, "count", run_id="r", max_cost="0.13").result()
    assert runtime.handle("r").status == "capped"
    with pytest.raises(LimitExceeded):
        await runtime.resume("r")
    assert await runtime.resume("r", max_cost="$0.14") == 7
    assert len(server.requests) == 3
    assert account(runtime, "r") == ("0.06", 0)


async def test_a_cap_that_is_added_later_counts_what_was_spent_before(serve):
    runtime, _ = await serve(three_turns)
    with pytest.raises(LimitExceeded, match="2 turns"):
        await runtime.start(Counter, "count", run_id="r", limits=ferrule.Limits(turns=2)).result()
    with pytest.raises(LimitExceeded, match=r"\$0.04 is spent"):
        await runtime.resume("r", max_cost="0.12")


async def test_runs_wait_for_each_others_reservations_and_never_pass_the_cap(serve):
    runtime, server = await serve(lambda _: DONE)
    target, _ = runtime.target(Counter, "count")
    calls = (
        runtime.gate.call(target, options=runtime.options(id=f"r{n}", budget="shared", max_cost="0.2"))
        for n in range(10)
    )
    results = await asyncio.gather(*calls, return_exceptions=True)
    assert results.count(7) == len(server.requests) == 6
    assert sum(isinstance(each, LimitExceeded) for each in results) == 4
    assert account(runtime, "r0") == ("0.12", 0)


@pytest.mark.parametrize(
    ("first", "spent"),
    [(Error(429), "0.02"), (Error(503), "0.02"), (Error(504), "0.12"), (HANG_UP, "0.12")],
)
async def test_a_retried_attempt_is_charged_only_if_it_may_have_been_billed(serve, first, spent):
    runtime, _ = await serve([first, DONE])
    assert await runtime.run(Counter().count, run_id="r", max_cost=1) == 7
    assert account(runtime, "r") == (spent, 0)


async def test_retries_cannot_pass_the_cap(serve):
    runtime, server = await serve(lambda _: HANG_UP)
    with pytest.raises(LimitExceeded):
        await runtime.run(Counter().count, run_id="r", max_cost="0.25")
    assert (len(server.requests), account(runtime, "r")) == (2, ("0.2", 0))


async def test_a_refused_key_or_connection_costs_nothing(serve):
    runtime, _ = await serve([Error(401)])
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address, at_once = f"http://127.0.0.1:{closed.getsockname()[1]}/v1", ferrule.RetryConfig(0)
        nobody = ferrule.CompletionClient("openai/scripted", address, max_tokens=100, retry_config=at_once)
        for id, llm in ("key", None), ("connection", nobody):
            with pytest.raises(ModelUnavailable):
                await runtime.run(Counter(llm).count, run_id=id, max_cost=1)
            assert account(runtime, id) == ("0", 0)
        await nobody.aclose()


async def test_a_cancelled_request_is_charged_and_one_that_was_waiting_is_not(serve):
    asked, release = threading.Event(), threading.Event()
    runtime, server = await serve(lambda _: (asked.set(), release.wait(60), DONE)[-1])
    target, _ = runtime.target(Counter, "count")

    def begin(id):
        options = runtime.options(id=id, budget="shared", max_cost="0.15")
        return asyncio.create_task(runtime.gate.call(target, options=options))

    tasks = {"sent": begin("sent")}
    await asyncio.to_thread(asked.wait, 60)
    tasks["queued"] = begin("queued")
    while len(await runtime.runs()) < 2 or len((await runtime.show("queued")).calls) < 2:
        await asyncio.sleep(0.05)
    for id in ("queued", "sent"):
        await runtime.cancel(id)
        with pytest.raises(ferrule.RunCancelled):
            await tasks[id]
    release.set()
    assert (len(server.requests), account(runtime, "sent")) == (1, ("0.1", 0))


async def test_the_reservation_of_a_killed_process_is_forfeited(serve, tmp_path):
    asked, release = threading.Event(), threading.Event()
    runtime, server = await serve(lambda _: (asked.set(), release.wait(60), DONE)[-1])
    (tmp_path / "script.py").write_text(
        "import asyncio, ferrule\n"
        "class Counter(ferrule.Agent):\n"
        "    async def count(self) -> int:\n"
        "        'Count.'\n"
        "        ...\n"
        "llm = ferrule.get_llm_client('openai/scripted', max_tokens=100)\n"
        "asyncio.run(ferrule.run(Counter(llm).count, run_id='r', max_cost='0.15'))\n"
    )
    with subprocess.Popen(
        [sys.executable, "script.py"], cwd=tmp_path, env=os.environ | server.env()
    ) as child:
        assert await asyncio.to_thread(asked.wait, 90)
        child.kill()
    release.set()
    with pytest.raises(LimitExceeded, match=r"\$0.10 is spent"):
        await runtime.run(Counter().count, run_id="r")
    assert await runtime.run(Counter().count, run_id="r", max_cost="0.2") == 7
    assert account(runtime, "r") == ("0.12", 0)


async def test_child_runs_share_the_cap_and_their_parent_can_be_resumed(serve):
    runtime, server = await serve(lambda _: DONE)
    with pytest.raises(LimitExceeded):
        await runtime.start(Counter, "delegate", [3], run_id="parent", max_cost="0.13").result()
    assert [runtime.handle(id).status for id in ("parent", "child-1", "child-2")] == [
        "capped",
        "completed",
        "capped",
    ]
    assert await runtime.resume("parent", max_cost=1) == 21
    assert (len(server.requests), account(runtime, "parent")) == (3, ("0.06", 0))


async def test_a_child_cannot_raise_its_parents_cap(serve):
    runtime, server = await serve(lambda _: DONE)
    with pytest.raises(LimitExceeded, match=r"cap of \$0.11"):
        await runtime.run(Counter().delegate, 2, cap="100", run_id="parent", max_cost="0.11")
    assert len(server.requests) == 1
    assert account(runtime, "parent") == account(runtime, "child-0") == ("0.02", 0)


async def test_a_child_that_outlives_its_parent_keeps_the_cap(serve):
    runtime, server = await serve(lambda _: DONE)
    await runtime.run(Counter().hand_off, max_cost="0.01")
    while [run.id for run in await runtime.runs("capped")] != ["later"]:
        assert not server.requests
        await asyncio.sleep(0.02)


@pytest.mark.parametrize("cap", [-1, "nan", "inf", "1e30", "2,50", "", True])
async def test_a_cap_must_be_an_amount_of_dollars(runtime, cap):
    with pytest.raises(ConfigError, match="max_cost must be US dollars"):
        await runtime.run(Counter().count, max_cost=cap)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    st.lists(st.tuples(st.sampled_from(["a", "a/b", "a/c"]), st.integers(0, 60), st.booleans()), max_size=20)
)
def test_no_budget_ever_holds_and_spends_more_than_its_cap(tmp_path_factory, steps):
    with ferrule.Runtime(project=tmp_path_factory.getbasetemp()) as runtime:
        db = runtime.journal.db

        def play(tx):
            for table in ("budgets", "reservations"):
                tx.execute(f"DELETE FROM {table}")
            for id, cap in ("a", 100), ("a/b", 50), ("a/c", 500):
                budgets.set_cap(tx, id, cap)
            for number, (id, amount, answered) in enumerate(steps):
                if not budgets.reserve(tx, id, str(number), "me", amount) and answered:
                    budgets.settle(tx, id, str(number), amount // 2)
                    budgets.settle(tx, id, str(number), None)
            budgets.forfeit(tx, "me")

        asyncio.run(db.write(play))
        outer, first, second = (budgets.balance(db, id) for id in ("a", "a/b", "a/c"))
    assert first.spent + second.spent <= outer.spent <= 100
    assert first.spent <= 50
    assert outer.reserved == 0
