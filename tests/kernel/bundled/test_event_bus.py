import asyncio

import pytest

from ferrule import NotFound, ToolFailed
from tests.support.waiting import until


@pytest.fixture
async def bus(kernel):
    await kernel.boot()
    return kernel.container.get("event_bus")


async def test_every_subscriber_gets_its_own_copy_and_a_group_takes_turns(bus, kernel):
    seen = {name: [] for name in ("all", "a", "b", "gone")}

    def noting(name):
        return lambda event: seen[name].append(event.payload.pop("n"))

    everything, gone = noting("all"), noting("gone")
    for callback in (everything, everything, gone):
        await bus.subscribe("tick", callback)
    await bus.unsubscribe("tick", gone)
    for name in "ab":
        await bus.subscribe("tick", noting(name), group="workers")
    for n in range(4):
        await bus.publish("tick", {"n": n})
    await kernel.shutdown()  # which waits for the deliveries
    assert {k: sorted(v) for k, v in seen.items()} == {
        "all": [0, 1, 2, 3],
        "a": [0, 2],
        "b": [1, 3],
        "gone": [],
    }


async def test_a_failing_subscriber_is_retried_and_then_dead_lettered_once(bus):
    attempts, letters = [], []

    async def failing(event):
        attempts.append((event.event, event.attempt))
        raise OSError("down")

    await bus.subscribe("job", failing, retries=2, backoff=0.001)
    await bus.subscribe("_dlq.job", failing)
    await bus.subscribe("_dlq.job", letters.append)
    await bus.publish("job", {"n": 1})
    [letter] = await until(lambda: letters)
    assert attempts == [("job", 1), ("job", 2), ("job", 3), ("_dlq.job", 1)]
    assert letter.payload["original"]["payload"] == {"n": 1}
    assert (letter.payload["error"], letter.payload["attempts"]) == ("OSError: down", 3)


async def test_a_request_gives_the_answer_or_says_why_there_is_none(bus):
    over = asyncio.Event()

    async def slow(event):
        await over.wait()

    await bus.subscribe("divide", lambda event: None)
    await bus.subscribe("divide", lambda event: 6 / event.payload)
    await bus.subscribe("slow", slow)
    assert await bus.request("divide", 2, timeout=30) == 3
    with pytest.raises(ToolFailed, match="ZeroDivisionError"):
        await bus.request("divide", 0, timeout=30)
    with pytest.raises(NotFound):
        await bus.request("nobody", {})
    with pytest.raises(TimeoutError):
        await bus.request("slow", {}, timeout=0.01)
    over.set()
