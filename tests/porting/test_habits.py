"""Habits of ported code that nothing in ferrule itself has."""

import asyncio

from ferrule import Agent, FakeLLMClient, InteractiveAgent, LLMResponse, doc


async def test_a_host_of_its_own_takes_messages_off_the_queue_and_calls_handle():
    scripted = FakeLLMClient([LLMResponse(content="Hello.")])
    agent = InteractiveAgent(scripted)
    taking = asyncio.create_task(agent.user_messages.get())
    agent.queue_manager.queue("jobs").put("not a message")
    await asyncio.to_thread(agent.queue_manager.get_channel("user_messages").put, "Good morning")

    result = await agent.handle({"user_messages": [await taking]})

    assert (result.kind, result.explanation) == ("DONE", "Hello.")
    assert "Good morning" in scripted.last_messages[-1]["content"]
    assert agent.queue_manager.drain() == {"jobs": ["not a message"]}


async def test_each_item_goes_to_one_taker_and_a_cancelled_one_takes_none():
    queue = InteractiveAgent().user_messages
    cancelled, *takers = [asyncio.create_task(queue.get()) for _ in range(3)]
    await asyncio.sleep(0)
    queue.put(1)
    cancelled.cancel()
    await asyncio.wait(takers, return_when=asyncio.FIRST_COMPLETED)
    queue.put(2)

    assert sorted(await asyncio.gather(*takers)) == [1, 2]


def test_a_lambda_that_the_constructor_sets_is_not_in_the_doc_of_the_class():
    class Till(Agent):
        def __init__(self):
            self.total = 0
            self.double = lambda amount: 2 * amount

    assert "total: int" in doc(Till)
    assert "double" not in doc(Till)
