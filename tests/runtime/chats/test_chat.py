import asyncio

import pytest

import ferrule
from ferrule import Chat, InteractiveAgent, tool
from tests.agents.scripts import all_told, result, script, text
from tests.support.model_server import Error, ModelServer, Reply
from tests.support.waiting import until

DONE = []


class Clerk(InteractiveAgent):
    def __init__(self, llm=None):
        super().__init__(llm)
        self._stamps = 0

    def stamp(self) -> int:
        DONE.append("stamp")
        self._stamps += 1
        return self._stamps

    @tool(approval=True)
    def pay(self) -> None:
        DONE.append("pay")

    async def hang(self) -> None:
        DONE.append("hang")
        await asyncio.Event().wait()


@pytest.fixture(autouse=True)
def _fresh(runtime):
    DONE.clear()


async def test_each_turn_is_a_run_and_gives_what_was_said(runtime):
    chat = Chat(
        Clerk(
            script(
                "self.message('Looking.')", text("Found it."), result({"kind": "DONE", "explanation": "Bye"})
            )
        ),
        id="c",
    )
    first, second = await chat.send("Find it"), await chat.send("Thanks")
    assert (first.replies, first.kind, second.text) == (["Looking.", "Found it."], "DONE", "Bye")
    assert [(run.id, run.status) for run in await runtime.runs()] == [
        ("chat:c:2", "completed"),
        ("chat:c:1", "completed"),
    ]
    assert [(each.id, each.title, each.turns) for each in Chat.recent()] == [("c", "Find it", 2)]
    assert Chat.recent(tenant="other") == []


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
async def test_a_reopened_chat_sends_the_request_that_it_would_have_sent(provider):
    steps = [
        "self.v.seen = [self.stamp()]; self.message('hm')",
        Reply("One."),
        "self.v.seen.append(self.stamp())",
        Reply("Two."),
    ]
    with ModelServer([*steps, Reply("Three.")] * 2) as server:
        llm = server.client(provider)
        kept = Chat(Clerk(llm))
        for message in "abc":
            await kept.send(message)
        for message in "abc":
            await (reopened := Chat(Clerk(llm), id="again")).send(message)
        await llm.aclose()
    assert server.requests[9].messages == server.requests[4].messages
    assert len(server.requests[9].messages) > 8
    assert (reopened.agent.vars, reopened.agent._stamps) == ({"seen": [1, 2]}, 2)


async def test_two_holders_of_one_chat_see_each_others_turns():
    one = Chat(Clerk(script("self.v.n = 1", text("a"), "self.v.n += 1", text("c"))), id="shared")
    two = Chat(Clerk(script("self.v.n *= 10", text("b"))), id="shared")
    for chat in (one, two, one):
        await chat.send("next")
    assert (one.agent.v.n, [turn.text for turn in two.turns]) == (11, ["a", "b", "c"])


async def test_a_turn_that_waits_is_carried_on_by_another_holder_and_repeats_nothing(runtime):
    chat = Chat(
        Clerk(script("self.v.log = []", text("ok"), "self.v.log.append(self.stamp()); self.pay()")), id="w"
    )
    await chat.send("Get ready")
    with pytest.raises(ferrule.Waiting) as waiting:
        await chat.send("Pay", wait=False)
    with pytest.raises(ferrule.Conflict, match="waiting; resume or cancel"):
        await chat.send("Hello?")
    with pytest.raises(ferrule.Conflict, match="chat --id w"):
        await runtime.resume("chat:w:2")
    await runtime.approve(waiting.value.approvals[0].id)
    again = Chat(Clerk(llm := script(text("Paid."))), id="w")
    assert (await again.resume()).text == "Paid."
    assert (DONE, again.agent.vars) == (["stamp", "pay"], {"log": [1]})
    assert "Get ready" in all_told(llm)


async def test_the_agent_is_told_what_a_turn_that_was_given_up_did(runtime):
    chat = Chat(
        Clerk(llm := script("self.v.n = self.stamp(); await self.hang()", text("I see."), text("Fine."))),
        id="s",
    )
    turn = asyncio.create_task(chat.send("Stamp it"))
    await until(lambda: "hang" in DONE)
    with pytest.raises(ferrule.RunOwned):
        await Chat(Clerk, id="s").send("Me too")
    turn.cancel()
    await asyncio.wait([turn])
    await chat.cancel()
    [account] = (await chat.send("Never mind")).notification["interrupted"]
    assert (account["took_effect"], account["may_have_taken_effect"]) == (["clerk.stamp()"], ["clerk.hang()"])
    assert "Stamp it" in all_told(llm)
    assert "interrupted" not in (await chat.send("Good")).notification
    assert [each.status for each in chat.turns] == ["cancelled", "completed", "completed"]
    assert Chat(Clerk, id="s").agent.vars == {"n": 1}


async def test_an_outage_leaves_a_turn_to_resume_and_a_failure_does_not_end_the_chat():
    with ModelServer([Error(401), Reply("Back."), Reply("No.", finish="refusal"), Reply("Yes.")]) as server:
        chat = Chat(Clerk(llm := server.client()))
        with pytest.raises(ferrule.FerruleError):
            await chat.send("one")
        assert chat.unfinished and (await chat.resume()).text == "Back."
        with pytest.raises(ferrule.ModelRefused):
            await chat.send("two")
        await chat.send("three")
        await llm.aclose()
    assert [each.status for each in chat.turns] == ["completed", "failed", "completed"]


async def test_a_queue_starts_a_turn_unless_the_agent_has_asked_the_user():
    chat = Chat(Clerk(script(result({"kind": "WAIT"}), result({"kind": "NEED_INPUT"}), text("ok"))))
    builds = chat.agent.queue_manager.queue("builds")
    await chat.send("Tell me when it is built")
    asyncio.get_running_loop().call_soon(builds.put, "red")
    assert (await chat.respond()).notification == {"builds": ["red"]}
    builds.put("green")
    assert not chat.has_news
    assert (await chat.send("Yes")).notification == {"user_messages": ["Yes"], "builds": ["green"]}


async def test_vars_that_could_not_be_kept_are_named_and_the_chat_still_opens(caplog):
    await Chat(Clerk(script("self.v.big = 'x' * 300_000", text("ok"))), id="big").send("Keep it")
    assert Chat(Clerk, id="big").agent.vars == {}
    assert "Clerk.vars (a value of more than 256 KB) could not be restored" in caplog.text


async def test_mistakes_are_refused_by_name_and_record_nothing():
    chat = Chat(Clerk(script(text("ok"))), id="mine")
    for message, why in [(" ", "empty"), ("x" * 1_000_001, "1,000,000")]:
        with pytest.raises(ferrule.InvalidCall, match=why):
            await chat.send(message)
    with pytest.raises(ferrule.NotFound, match="no unfinished"):
        await chat.resume()
    assert chat.turns == []
    await chat.send("hi")
    with pytest.raises(ferrule.Conflict, match="is with clerk"):
        Chat(InteractiveAgent, id="mine")
    with pytest.raises(ferrule.Conflict, match="name one"):
        Chat(id="mine")
    with pytest.raises(ferrule.InvalidCall, match="a chat's id"):
        Chat(Clerk, id="a:1")
