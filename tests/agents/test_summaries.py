"""Long conversations are summarised, and go on. The models here are scripted."""

import random

import pytest

import ferrule
from ferrule import (
    Agent,
    ContextOverflow,
    FakeLLMClient,
    Feedback,
    LLMOutput,
    Message,
    MethodSummarizer,
    PredictStrategy,
    PythonOutput,
    Summary,
    Task,
    TokenBudgetConfig,
    TokenBudgetSummarizer,
    ToolCall,
    strategy,
    tool,
)
from ferrule.agents.window import summaries, transcript
from ferrule.agents.window.transcript import Transcript
from tests.agents.scripts import all_told, result, text
from tests.support.model_server import Error, ModelServer, Reply


class Reader(Agent):
    @tool(approval=True)
    async def pay(self) -> str:
        return "paid"

    async def work(self) -> int: ...

    @strategy(PredictStrategy())
    async def judge(self, essay: str) -> int: ...

    @tool(effect="flow")
    async def twice(self) -> list[int]:
        return [await self.work(), await self.work()]


class Model(FakeLLMClient):
    """Follows a script, writes summaries when asked, and has a context window of so many characters."""

    def __init__(self, *steps, window=10**9):
        super().__init__(respond=self.reply)
        self.steps, self.window, self.summaries = list(steps), window, []

    def reply(self, request):
        if sum(len(each.content) for each in request.messages) > self.window:
            raise ContextOverflow("too long")
        if request.messages[0].content.startswith("Summarise"):
            self.summaries.append(request.messages[1].content)
            return text(f"summary {len(self.summaries)}")
        return self.steps.pop(0)


def chatter(count, size=1000):
    return [f"print('{number}:' + 'x' * {size})" for number in range(count)]


async def test_over_the_budget_older_events_give_way_and_the_task_and_variables_stay(executor):
    reader = Reader(model := Model("n = 41", *chatter(8), "return n + 1"))
    TokenBudgetSummarizer.install(reader, config=TokenBudgetConfig(max_tokens=1000, preserve_recent=3))
    assert await reader.work() == 42
    _, task, summary, first, *_ = model.last_request.messages
    assert (task.content[:12], first.role) == ("# Task: work", "assistant")
    assert summary.content.endswith(f"summary {len(model.summaries)}")
    assert "n = 41" in model.summaries[0]
    assert "summary 1" in model.summaries[1]
    assert len(model.summaries) <= 4


async def test_a_finished_call_is_summarised_when_the_next_begins(executor):
    reader = Reader(model := Model("print('first')", result(1), text("2"), text("3")))
    MethodSummarizer.install(reader)
    assert [await reader.work(), len(model.summaries), await reader.work(), await reader.work()] == [
        1,
        0,
        2,
        3,
    ]
    assert len(model.summaries) == 1  # the second call was too short to be worth one
    assert ("summary 1" in all_told(model), "first" in all_told(model)) == (True, False)


@pytest.mark.parametrize("steps", [chatter(12), chatter(1, 49_000)], ids=["many", "one"])
async def test_an_overflow_is_summarised_and_retried_with_no_summariser(executor, steps):
    model = Model("n = 42", *steps, "return n", window=5000)
    assert await Reader(model).work() == 42
    assert "n = 42" in model.summaries[0]


async def test_a_task_or_a_block_that_alone_overflows_is_cut(caplog):
    model = Model(text("1"), text("2"), window=4000)
    assert await Reader(model).judge("start " + "x" * 150_000 + " end") == 1
    assert all(part in all_told(model) for part in ("start", "characters left out", "# Result"))
    assert "was cut" in caplog.text
    assert await Reader(model, context={"notes": "n" * 19_000}).judge("short") == 2


async def test_a_system_prompt_that_cannot_fit_is_named_at_once():
    model = Model(window=50)
    with pytest.raises(ContextOverflow, match="system prompt has"):
        await Reader(model).judge("short")
    assert model.call_count == 1


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
async def test_providers_accept_the_history_after_their_own_overflow_error(executor, provider):
    steps = [*chatter(10), "return 1"]

    def respond(request):
        if len(request.text) > 6000:
            return Error(400, "prompt is too long", "context_length_exceeded")
        return Reply("So far so good.") if "Summarise this" in request.text else steps.pop(0)

    with ModelServer(respond) as server:
        llm = server.client(provider)
        assert await Reader(llm, context={"plan": "go"}).work() == 1
        await llm.aclose()
    assert "So far so good." in server.requests[-1].text


@pytest.mark.parametrize("today", ["same agent", "new agent", "no summariser", "eager summariser"])
@pytest.mark.parametrize("cause", ["budget", "overflow"])
async def test_a_resume_takes_the_recorded_course_whatever_today_would_decide(executor, cause, today):
    def new(max_tokens):
        reader = Reader(model)
        if max_tokens:
            config = TokenBudgetConfig(max_tokens=max_tokens, preserve_recent=2)
            TokenBudgetSummarizer.install(reader, config=config)
        return reader

    steps = [*chatter(5), "return 1", "n = 2", *chatter(5), "print(await self.pay())", "return n"]
    model = Model(*steps, window=5000 if cause == "overflow" else 10**9)
    reader = new(budget := 1000 if cause == "budget" else None)
    with pytest.raises(ferrule.Waiting) as waiting:
        await ferrule.run(reader.twice, run_id="r", wait=False)
    before, calls, model.window = (
        [each.content for each in model.last_request.messages],
        model.call_count,
        10**9,
    )
    assert len(model.summaries) >= 2
    await ferrule.approve(waiting.value.approvals[0].id)
    if today != "same agent":
        reader = new({"new agent": budget, "no summariser": None, "eager summariser": 1}[today])
    assert await ferrule.run(reader.twice, run_id="r") == [1, 2]
    assert model.call_count - calls <= (1 if today == "no summariser" else 2)
    if model.call_count == calls + 1:
        assert [each.content for each in model.last_request.messages[:-2]] == before


@pytest.mark.parametrize("seed", range(40))
def test_no_summary_window_or_remark_parts_a_tool_call_from_its_results(seed):
    chance, seen, ids = random.Random(seed), Transcript([Task("first")]), iter(range(10**6))
    for _ in range(80):
        roll = chance.random()
        if roll < 0.15:
            seen.apply(Summary("s", chance.randrange(8), chance.choice([None, chance.randrange(8)])))
        elif roll < 0.3:
            seen.add(chance.choice([Message("hello"), Feedback("stray", "nobody's")]))
        elif seen.unanswered:
            seen.add(PythonOutput("x" * chance.randrange(2000), seen.unanswered[0]))
        elif roll < 0.4:
            seen.task = None
            seen.add(Task("t" * chance.randrange(1, 5000)))
        elif roll < 0.5:
            seen.apply(summaries.after_overflow(seen, 0).summary("s"))
        else:
            seen.add(LLMOutput("", [ToolCall(str(next(ids)), "f", "{}") for _ in range(chance.randrange(4))]))
        if not seen.unanswered:
            for last in (None, chance.randrange(1, 9)):
                assert_paired(seen.messages(tools=True, last=last))
        assert seen.task is None or any(event is seen.task for event in seen.events)


def assert_paired(messages):
    expected = []
    for message in messages:
        assert message.tool_call_id == (expected.pop(0) if expected else "")
        expected += [call.id for call in message.tool_calls]
    assert not expected
    assert not messages or messages[0].role == "user"


async def test_each_event_is_measured_once_however_long_the_history_gets(monkeypatch):
    measured, measure = [], transcript.estimate_tokens
    monkeypatch.setattr(transcript, "estimate_tokens", lambda each: measured.extend(each) or measure(each))
    reader = Reader(FakeLLMClient(respond=lambda request: text("1")))
    TokenBudgetSummarizer.install(reader)
    for _ in range(30):
        await reader.judge("short")
    assert len(measured) == len(reader.events) == 60
