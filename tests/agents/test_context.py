"""Context blocks, settings and events. The models here are scripted."""

import copy

import pytest

import ferrule
from ferrule import (
    Agent,
    ConfigError,
    Context,
    DynamicContext,
    EventQuery,
    ExecutionConfig,
    FakeLLMClient,
    GenerationError,
    Message,
    ModelUnavailable,
    NotFound,
    RenderConfig,
    TruncationConfig,
    spec,
    tool,
)
from tests.agents.scripts import all_told, last_told, output_of, result, script, text

pytestmark = pytest.mark.usefixtures("executor")

TICKS = []


class Clerk(Agent, context={"rules": Context("Be kind.", prefix=True), "mood": "calm"}):
    count: int = 0

    def tick(self) -> int:
        TICKS.append(len(TICKS) + 1)
        return TICKS[-1]

    async def later(self) -> str:
        return "awaited"

    def plan(self, step: str) -> None:
        self.context["plan"] = step
        del self.context["mood"]
        self.event_manager.add(Message(f"Next: {step}"))

    @tool(approval=True)
    async def pay(self) -> str:
        return "paid"

    async def work(self, data: str = "") -> int | None: ...


@pytest.fixture(autouse=True)
def _no_ticks():
    TICKS.clear()


async def test_prefix_blocks_join_the_system_prompt_and_the_others_follow_the_history():
    clerk = Clerk(llm := script("self.count = 4", result(1)), context={"mood": None})
    clerk.context["count"] = DynamicContext("self.count")
    clerk.context.set_dynamic("later", "self.later()")
    clerk.context["broken"] = Context(expr="1 / 0")
    await clerk.work()
    system, *history, blocks = llm.last_request.messages
    assert system.content.endswith('<context name="rules">\nBe kind.\n</context>')
    assert (blocks.transient, [each.role for each in history]) == (True, ["user", "assistant", "tool"])
    assert '"count">\n4\n' in blocks.content
    assert '"later">\nawaited\n' in blocks.content
    assert "not available: ZeroDivisionError" in blocks.content
    assert "mood" not in blocks.content


def test_each_agent_has_blocks_of_its_own_and_mistakes_are_named():
    clerk = Clerk()
    twin = copy.copy(clerk)
    twin.context["mood"] = "cross"
    assert (clerk.context["mood"], Clerk().context["mood"], twin.context["mood"]) == ("calm", "calm", "cross")
    with pytest.raises(ConfigError, match="must be a Python expression"):
        Context(expr="self.f(")
    with pytest.raises(ConfigError, match=r"truncation must be a ferrule\.TruncationConfig"):
        Clerk(truncation={"max_block_chars": 1})
    with pytest.raises(ConfigError, match="max_block_chars must be a whole number"):
        TruncationConfig(max_block_chars=0)
    with pytest.warns(UserWarning, match="storage= is ignored.*run_id"):
        Clerk(storage=object())


async def test_context_and_events_are_hidden_until_revealed_and_the_code_sets_no_expression():
    clerk = Clerk()
    assert "no attribute 'context'" in await output_of(lambda llm: _bare(clerk, llm), "self.context")
    spec(clerk, "context", hidden=False)
    spec(clerk, "events", hidden=False)
    llm = script(
        "self.context.set('note', 'x is 3'); print(len(self.events.query(type='Task')))",
        "self.context.set_dynamic('evil', 'self.tick()')",
        "self.context.set('evil', Context(expr='self.tick()'))",
        "self.events.recall([])",
        result(1),
    )
    await clerk.work(llm=llm)
    outputs = [each.text for each in clerk.events.query(type="PythonOutput", limit=4)]
    assert outputs[0] == "2"
    assert "no attribute 'set_dynamic'" in outputs[1]
    assert "no attribute 'recall'" in outputs[3]
    assert (clerk.context["note"], "evil" in clerk.context, TICKS) == ("x is 3", False, [])


def _bare(clerk, llm):
    clerk.context["mood"] = None
    return clerk.work(llm=llm)


@pytest.mark.parametrize("same_agent", [True, False])
async def test_a_resume_restores_blocks_and_messages_and_repeats_no_effect_of_an_expression(same_agent):
    def new():
        return Clerk(llm, context={"tick": Context(expr="self.tick()")})

    llm = script("self.plan('pay')", "print(await self.pay())", result(1))
    clerk = new()
    with pytest.raises(ferrule.Waiting) as waiting:
        await ferrule.run(clerk.work, run_id="r", wait=False)
    before = llm.last_request.messages[:-1]
    await ferrule.approve(waiting.value.approvals[0].id)
    assert await ferrule.run((clerk if same_agent else new()).work, run_id="r") == 1
    assert TICKS == [1, 2, 3]
    assert [each.role for each in before] == ["system", "user", "assistant", "tool", "user"]
    assert [each.content for each in llm.last_request.messages[:5]] == [each.content for each in before]
    assert last_told(llm) == '<context name="tick">\n3\n</context>\n\n<context name="plan">\npay\n</context>'


async def test_an_expression_is_not_run_again_for_a_request_that_met_an_outage():
    def respond(request):
        if llm.call_count == 1:
            raise ModelUnavailable("down")
        return result(1)

    clerk = Clerk(llm := FakeLLMClient(respond=respond), context={"tick": Context(expr="self.tick()")})
    with pytest.raises(ModelUnavailable):
        await ferrule.run(clerk.work, run_id="r")
    assert (await ferrule.run(clerk.work, run_id="r"), TICKS) == (1, [1])


async def test_an_expression_may_wait_for_a_person():
    clerk = Clerk(llm := script(result(1)), context={"pay": Context(expr="await self.pay()")})
    with pytest.raises(ferrule.Waiting) as waiting:
        await ferrule.run(clerk.work, run_id="r", wait=False)
    await ferrule.approve(waiting.value.approvals[0].id)
    assert await ferrule.run(clerk.work, run_id="r") == 1
    assert "paid" in last_told(llm)


async def test_settings_merge_and_large_values_stay_whole_in_the_sandbox():
    class Terse(Agent, truncation=TruncationConfig(max_preview_chars=50, max_block_chars=40)):
        async def work(self, data: str) -> int: ...

    llm = script("print(data)", "return len(data)")
    terse = Terse(
        llm,
        truncation=TruncationConfig(max_stdout_chars=200),
        render_config=RenderConfig(block_format="markdown"),
        context={"notes": "n" * 9000},
    )
    assert await terse.work("x" * 1_000_000) == 1_000_000
    assert max(len(each.content) for each in llm.last_request.messages[1:]) < 400
    assert last_told(llm).startswith("# notes\nnnn")


async def test_the_depth_of_nesting_is_a_setting():
    clerk = Clerk(script("await self.work()", text("1")), execution=ExecutionConfig(max_nesting_depth=1))
    await clerk.work()
    assert clerk.events.query(query=f"{GenerationError.__name__}.*more than 1 deep", regex=True)


async def test_listeners_hear_each_event_in_order_and_cannot_fail_the_run():
    clerk, heard, pieces = Clerk(script("self.plan('go')", text("7", reasoning="Hm."))), [], []
    remove = clerk.event_manager.on("*", lambda event: heard.append(type(event).__name__))
    clerk.event_manager.on("text_delta", lambda event: pieces.append(event.content))
    clerk.event_manager.on(Message, lambda event: 1 / 0)
    assert await clerk.work() == 7
    remove()
    clerk.event_manager.add(Message("unheard"))
    assert " ".join(heard) == (
        "Task BeforeTurn LLMComplete LLMOutput Message PythonOutput AfterTurn "
        "BeforeTurn LLMComplete Reasoning LLMOutput AfterTurn"
    )
    assert pieces == ["7"]
    with pytest.raises(ConfigError, match="did you mean Message"):
        clerk.event_manager.on("Mesage", print)


async def test_collapsed_events_leave_the_prompt_with_their_results_and_can_still_be_found():
    clerk = Clerk(llm := script("print('secret plan')", result(1), result(2)))
    await clerk.work()
    task, call = clerk.events.query()[:2]
    clerk.events.collapse(task.tag, call.tag, "I made a plan.")
    await clerk.work()
    assert "secret plan" not in repr(llm.last_messages)
    assert [each.role for each in llm.last_request.messages[1:4]] == ["user", "assistant", "tool"]
    assert len(clerk.events.query(query="SECRET", call_id=task.call_id)) == 2
    with pytest.raises(NotFound, match="no event with the tag"):
        clerk.events.collapse(task.tag, call.tag)


@pytest.mark.parametrize(
    ("query", "roles", "old"),
    [
        (EventQuery.current_call(), "user assistant tool assistant tool", False),
        (EventQuery.by_type("PythonOutput"), "user user assistant tool assistant tool", True),
        (EventQuery.last_n(1), "user assistant tool", False),
    ],
)
async def test_a_query_chooses_what_the_model_is_shown(query, roles, old):
    llm = script("print('o' + 'ld')", result(1), "1", "2", result(2))
    clerk = Clerk(llm, event_query=query, context={"mood": None})
    await clerk.work()
    await clerk.work()
    assert " ".join(each.role for each in llm.last_request.messages[1:]) == roles
    assert ("\nold\n" in all_told(llm)) is old
    assert len(clerk.events.query(type="Task")) == 2
