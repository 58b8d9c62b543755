import asyncio
import copy
import threading

import pytest

from ferrule import InteractiveAgent, LimitExceeded, NotFound, RespondReason, RespondResult, doc
from ferrule.agents import interactive_queues
from tests.agents.scripts import last_told, result, script, text

HELLO = {"user_messages": ["hello"]}


class Friend(InteractiveAgent):
    def __init__(self):
        self.mood = "calm"


@pytest.mark.parametrize("kind", ["DONE", "NEED_INPUT", "WAIT", "GET_USER_INPUT"])
async def test_handle_ends_with_one_of_four_kinds(executor, kind):
    llm = script(
        f"return RespondResult(kind=RespondReason.{kind}, explanation=notification['user_messages'][0])"
    )
    assert await Friend().handle(HELLO, llm=llm) == RespondResult(kind=kind, explanation="hello")


async def test_another_kind_is_sent_back():
    llm = script(result({"kind": "LATER"}), result({"kind": "WAIT"}))
    assert (await Friend().handle(HELLO, llm=llm)).kind is RespondReason.WAIT
    assert "NEED_INPUT" in last_told(llm)


@pytest.mark.parametrize("reply", ["Hi!", "```python\nself.vars['ran'] = True\n```", 'Use {"kind": "WAIT"}.'])
async def test_plain_text_is_the_answer_and_code_in_it_is_not_run(reply):
    friend = Friend()
    assert await friend.handle(HELLO, llm=script(text(reply))) == RespondResult(
        kind="DONE", explanation=reply
    )
    assert friend.vars == {}


async def test_v_and_vars_are_one_store_for_the_code_and_the_host(executor):
    friend = Friend()
    friend.v.city = "Oslo"
    llm = script(
        """
        before = len(self.vars)
        self.v.stops = [self.v.city]
        self.v.stops.append("Bergen")
        self.vars["days"] = len(self.vars["stops"])
        del self.v.city
        print(before, self.v.days, sorted(self.vars), hasattr(self.v, "city"))
        """,
        text("ok"),
    )
    await friend.handle(HELLO, llm=llm)
    assert last_told(llm) == "1 2 ['days', 'stops'] False"
    assert friend.vars == {"stops": ["Oslo", "Bergen"], "days": 2}
    assert friend.v.days == 2 and "city" not in friend.v
    assert Friend().vars == {}


async def test_message_reaches_listeners_and_echo_gives_it_back(executor):
    friend, heard = Friend(), []
    friend.event_manager.on("Message", lambda event: heard.append(event.content))
    llm = script("print(self.message('one'), self.message('two', echo=True))", text("ok"))
    await friend.handle(HELLO, llm=llm)
    assert (heard, last_told(llm)) == (["one", "two"], "None two")


def test_the_model_is_shown_neither_the_queues_nor_its_own_task():
    shown = doc(Friend())
    assert "def message" in shown and "vars" in shown
    assert not any(name in shown for name in ("queue_manager", "user_messages", "def handle"))


async def test_a_put_from_another_thread_wakes_a_waiter_and_order_is_kept():
    friend = Friend()
    jobs = friend.queue_manager.queue("jobs")
    waiter = asyncio.create_task(friend.queue_manager.wait())
    await asyncio.sleep(0)
    threading.Thread(target=friend.queue_manager.get_channel("jobs").put, args=(1,)).start()
    await waiter
    jobs.put(2)
    friend.user_messages.put("hi")
    assert friend.queue_manager.drain() == {"jobs": [1, 2], "user_messages": ["hi"]}
    assert friend.queue_manager.drain() == {}


def test_a_misspelt_or_full_queue_says_so(monkeypatch):
    monkeypatch.setattr(interactive_queues, "MAX_ITEMS", 1)
    friend = Friend()
    with pytest.raises(NotFound, match="user_messages"):
        friend.queue_manager.get_channel("user_message")
    friend.user_messages.put("one")
    with pytest.raises(LimitExceeded, match="full"):
        friend.user_messages.put("two")
    assert copy.deepcopy(friend).user_messages.qsize() == 0
