"""A call from outside is a one-call run."""

import asyncio

import pytest

import ferrule
from ferrule import Agent, Conflict, tool
from tests.never_twice.waiting import asked, paused


class Till(Agent):
    def __init__(self):
        self._keys = []

    async def pay(self, amount: int, tags: dict[str, int] | None = None) -> int:
        self._keys.append(ferrule.current_call().idempotency_key)
        if amount < 0:
            raise ValueError("too little")
        return len(self._keys)

    @tool(approval=True)
    async def wire(self, amount: int) -> int:
        return await self.pay(amount)


@pytest.fixture
def keys(runtime):
    runtime.gate.catalog.add_object(till := Till())
    return till._keys


async def test_a_repeated_key_gives_the_first_result(runtime, keys):
    for tags in ({"a": 1, "b": 2}, {"b": 2, "a": 1}):
        assert await runtime.call("till.pay", {"amount": 5, "tags": tags}, idempotency_key="k") == 1


async def test_a_repeated_key_gives_the_first_error(runtime, keys):
    for _ in range(2):
        with pytest.raises(ValueError, match="too little"):
            await runtime.call("till.pay", {"amount": -1}, idempotency_key="k")
    assert len(keys) == 1


@pytest.mark.parametrize(("name", "amount"), [("till.pay", 6), ("till.wire", 5)])
async def test_a_key_cannot_be_reused_for_another_call(runtime, keys, name, amount):
    await runtime.call("till.pay", {"amount": 5}, idempotency_key="k")
    with pytest.raises(Conflict, match="another id"):
        await runtime.call(name, {"amount": amount}, idempotency_key="k")
    assert len(keys) == 1


async def test_tenants_do_not_share_keys(runtime, keys):
    for tenant in ("acme", "zenith"):
        await runtime.call("till.pay", {"amount": 5}, idempotency_key="k", tenant=tenant)
    assert [key.partition("-")[0] for key in keys] == ["acme", "zenith"]


async def test_calls_that_race_with_one_key_run_once(runtime, keys):
    calls = [runtime.call("till.pay", {"amount": 5}, idempotency_key="k") for _ in range(8)]
    results = await asyncio.gather(*calls, return_exceptions=True)
    assert all(each == 1 or isinstance(each, ferrule.RunOwned) for each in results)
    assert len(keys) == 1


async def test_equal_calls_whose_results_were_delivered_are_separate(runtime, keys):
    assert [await runtime.call("till.pay", {"amount": 5}) for _ in range(2)] == [1, 2]
    assert len(set(keys)) == 2


async def test_a_repeat_without_a_key_joins_the_call_that_waits(runtime, keys):
    first, again, other = [
        await paused(runtime.call("till.wire", {"amount": n}, wait=False)) for n in (5, 5, 6)
    ]
    assert first.id == again.id != other.id
    await runtime.approve(first.id)
    assert await runtime.call("till.wire", {"amount": 5}, wait=False) == 1
    assert (await paused(runtime.call("till.wire", {"amount": 5}, wait=False))).id != first.id


async def test_a_repeat_collects_a_result_that_nobody_has_had(runtime, keys):
    calling = asyncio.create_task(runtime.call("till.wire", {"amount": 5}))
    request = await asked(runtime)
    calling.cancel()
    await asyncio.wait([calling])
    await runtime.approve(request.id)
    assert await runtime.call("till.wire", {"amount": 5}, wait=False) == 1
    assert len(keys) == 1


async def test_callers_that_wait_together_share_one_call(runtime, keys):
    first = asyncio.create_task(runtime.call("till.wire", {"amount": 5}))
    request = await asked(runtime)
    while (await runtime.show(request.run_id)).run.status != "waiting":
        await asyncio.sleep(0.005)
    second = asyncio.create_task(runtime.call("till.wire", {"amount": 5}))
    assert (await paused(runtime.call("till.wire", {"amount": 5}, wait=False))).id == request.id
    await runtime.approve(request.id)
    assert (await first, await second, len(keys)) == (1, 1, 1)
