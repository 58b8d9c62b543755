# ruff: noqa: F841 - a prelude's variables are for the model
import asyncio
import copy
import functools
from abc import ABC
from dataclasses import dataclass, field
from typing import Annotated

import pytest

import ferrule
from ferrule import Agent, ConfigError, FakeLLMClient, GenerationError, InvalidCall, hidden, strategy, tool
from tests.agents.scripts import all_told, result, script, task_of


class Writer(Agent):
    """Writes for {self.paper}."""

    paper: str = "The Times"
    drafts: dict[str, list[str]] = {"old": []}

    async def title(self, topic: str, words: int = 5) -> str:
        """Give a title about {topic} in {words * 2} words. {{Braces}} stay."""
        ...


def always(value):
    return FakeLLMClient(respond=lambda request: result(value))


def shouting(function):
    @functools.wraps(function)
    async def wrapper(*args, **kwargs):
        return (await function(*args, **kwargs)).upper()

    return wrapper


async def test_the_prompt_has_the_role_the_task_and_the_arguments():
    llm = always("Tea")
    assert await Writer(llm).title("tea") == "Tea"
    system, task = (each.content for each in llm.last_request.messages)
    assert system.startswith("Writes for The Times.")
    assert "Give a title about tea in 10 words. {Braces} stay." in task
    assert "topic = 'tea'\nwords = 5" in task


async def test_a_wrong_argument_never_reaches_the_model():
    llm = always("Tea")
    with pytest.raises(InvalidCall, match="words must be an integer"):
        await Writer(llm).title("tea", words="many")
    assert llm.call_count == 0


async def test_a_prelude_gives_its_variables_or_answers_by_itself(executor):
    class Counter(Agent):
        async def count(self, text: str) -> int:
            """Count."""
            if not text:
                return 0
            words = text.split()
            _private = "unseen"
            ...

    llm = script("try:\n    return len(_private)\nexcept NameError:\n    return len(words)")
    assert await Counter(llm).count("") == 0
    assert await Counter(llm).count("a b c") == 3
    assert "unseen" not in all_told(llm)


async def test_decorators_wrap_the_generated_result_in_any_order():
    class Loud(Agent, llm=always("hi")):
        @shouting
        @strategy(llm=always("chosen"))
        async def a(self) -> str: ...

        @strategy(llm=always("chosen"))
        @shouting
        @tool(timeout_s=60)
        async def b(self) -> str: ...

        @tool(timeout_s=60)
        @shouting
        async def c(self) -> str: ...

    assert [await Loud().a(), await Loud().b(), await Loud().c()] == ["CHOSEN", "CHOSEN", "HI"]


async def test_two_agents_share_a_mixin_with_a_decorated_generation_method():
    class Greets:
        @shouting
        async def greet(self) -> str: ...

    class English(Greets, Agent, llm=always("hello")):
        pass

    class French(Greets, Agent, llm=always("salut")):
        pass

    assert [await English().greet(), await French().greet()] == ["HELLO", "SALUT"]


def test_a_decorator_that_cannot_be_handed_the_real_method_is_refused():
    with pytest.raises(ConfigError, match="cannot wrap a generation method"):

        class Cached(Agent):
            @functools.cache  # noqa: B019
            async def answer(self) -> str: ...


async def test_an_override_reaches_the_inherited_method_by_super():
    class Polite(Writer):
        async def title(self, topic: str, words: int = 5) -> str:
            return f"{await super().title(topic)}, please"

    class Editor(Writer):
        async def title(self, topic: str, words: int = 5) -> str:
            """Improve {draft}."""
            draft = await super().title(topic)
            ...

    assert await Polite(always("Tea")).title("tea") == "Tea, please"
    llm = script(result("Tea"), result("Better tea"), result("Again"))
    editor = Editor(llm)
    assert await editor.title("tea") == "Better tea"
    assert "Improve Tea." in task_of(llm.last_request)
    assert [event.text for event in editor.events.earlier()].count("The result was accepted.") == 1


async def test_an_agent_needs_no_source_file(executor):
    names = {}
    source = "class A(Agent):\n async def f(self, n: int) -> int:\n  'Double {m}.'\n  m = n + 1\n  ..."
    exec(f"from ferrule import Agent\n{source}", names)
    assert await names["A"](script("return m * 2")).f(2) == 6


async def test_a_subclass_need_not_call_super_init():
    class Own(Writer, llm=always("class")):
        def __init__(self, llm=None):
            self.llm = llm

    assert [await Own().title("x"), await Own(always("own")).title("x")] == ["class", "own"]


async def test_an_agent_with_no_docstring_borrows_none_from_a_library():
    class Bare(Agent, ABC):
        async def go(self) -> int: ...

    await Bare(llm := always(1)).go()
    assert all_told(llm).startswith("You are Bare.")


@pytest.mark.parametrize("options", [{}, {"slots": True}, {"frozen": True}])
async def test_a_dataclass_can_be_an_agent(options, executor):
    @dataclass(**options)
    class Clerk(Agent):
        llm: object = None
        pin: Annotated[str, hidden] = "4711-pin"
        notes: list[str] = field(default_factory=list)

        async def work(self) -> int: ...

    clerk = Clerk(llm := script("self.notes.append('a')\nprint(self, doc(self))", "return len(self.notes)"))
    assert (await clerk.work(), clerk.notes) == (1, ["a"])
    assert "4711" not in all_told(llm)


def test_instances_share_no_declared_container():
    class Mixin:
        seen: set[str] = set()

    class Both(Writer, Mixin):
        pass

    first = Both()
    first.drafts["old"].append("x")
    first.seen.add("x")
    assert (Both().drafts, Both().seen) == ({"old": []}, set())


@pytest.mark.parametrize("clone", [copy.copy, copy.deepcopy])
async def test_a_copy_keeps_the_model_and_the_history_and_then_goes_its_own_way(clone):
    writer = Writer(llm := always("t"))
    await writer.title("before")
    twin = clone(writer)
    await writer.title("original")
    await twin.title("copied")
    assert "before" in all_told(llm)
    assert "original" not in all_told(llm)


async def test_the_model_is_the_calls_the_methods_the_instances_the_classs_or_the_runtimes(tmp_path):
    class Plain(Agent):
        async def who(self) -> str: ...

    class Classy(Plain, llm=always("class")):
        @strategy(llm=always("method"))
        async def fixed(self) -> str: ...

        @strategy(llm=lambda self: self._cheap)
        async def computed(self) -> str: ...

    class InBody(Plain):
        llm = always("body")

    agent = Classy(always("instance"))
    agent._cheap = always("lambda")
    assert await agent.fixed(llm=always("call")) == "call"
    assert await ferrule.run(agent.fixed, llm=always("call")) == "call"
    assert [await agent.fixed(), await agent.computed(), await agent.who()] == [
        "method",
        "lambda",
        "instance",
    ]
    assert [await Classy().who(), await InBody().who()] == ["class", "body"]
    async with ferrule.Runtime(project=tmp_path, model=always("runtime")):
        assert await Plain().who() == "runtime"
    with pytest.raises(ValueError, match="has no model. Set FERRULE_MODEL"):  # noqa: RUF043
        await Plain().who()


async def test_an_agent_with_no_model_uses_its_callers(executor):
    class Boss(Agent):
        def __init__(self):
            self.writer = Writer()

        async def lead(self) -> str: ...

        async def delegate(self) -> str:
            return await self.writer.title("x")

    assert await Boss().lead(llm=script("return await self.writer.title('x')", result("lent"))) == "lent"
    boss = Boss()
    boss.llm = always("the boss's")
    assert await boss.delegate() == "the boss's"


async def test_a_parameter_named_llm_is_an_ordinary_argument():
    class Reviewer(Agent):
        async def review(self, llm: str) -> str: ...

    assert await Reviewer(model := always("fine")).review(llm="gpt") == "fine"
    assert "llm = 'gpt'" in all_told(model)


class Diver(Agent):
    async def dive(self, depth: int) -> int:
        """Go down."""
        if depth > 1:
            below = await self.dive(depth - 1)
        ...


async def test_generation_methods_nest_ten_deep_and_no_deeper():
    assert await Diver(always(1)).dive(10) == 1
    with pytest.raises(GenerationError, match="nested more than 10 deep"):
        await Diver(always(1)).dive(11)


async def test_code_gathers_generation_methods_of_its_own_agent(executor):
    class Team(Writer):
        async def issue(self) -> list[str]: ...

    def respond(request):
        if "Task: issue" in task_of(request):
            return "return await asyncio.gather(*(self.title(t) for t in 'abc'))"
        assert len(request.messages) == 2, "a nested call starts afresh"
        return "return topic.upper()"

    assert await Team(FakeLLMClient(respond=respond)).issue() == ["A", "B", "C"]


async def test_two_agents_that_call_each_other_at_once_do_not_deadlock():
    both_busy = asyncio.Barrier(2)

    class Peer(Agent, llm=always(1)):
        async def ask(self) -> int:
            await both_busy.wait()
            answer = await self._other.answer()
            ...

        async def answer(self) -> int: ...

    a, b = Peer(), Peer()
    a._other, b._other = b, a
    async with asyncio.timeout(30):
        assert await asyncio.gather(a.ask(), b.ask()) == [1, 1]


@pytest.mark.parametrize("in_one_run", [False, True])
async def test_calls_on_one_agent_take_turns_and_see_those_before(in_one_run):
    active, sizes = [], []

    async def respond(request):
        active.append(request)
        await asyncio.sleep(0.01)
        sizes.append((len(active), len(request.messages)))
        active.pop()
        return result("t")

    class Busy(Writer):
        @tool(effect="flow")
        async def many(self) -> None:
            await asyncio.gather(*map(self.title, "abc"))

    agent = Busy(FakeLLMClient(respond=respond))
    await (agent.many() if in_one_run else asyncio.gather(*map(agent.title, "abc")))
    assert sizes == [(1, 2), (1, 5), (1, 8)]


async def test_a_cancelled_call_frees_the_agent_and_leaves_no_history():
    asked = asyncio.Event()

    async def hang(request):
        asked.set()
        await asyncio.Event().wait()

    writer = Writer()
    task = asyncio.create_task(writer.title("dropped", llm=FakeLLMClient(respond=hang)))
    await asked.wait()
    task.cancel()
    await asyncio.wait([task])
    assert await writer.title("next", llm=(llm := always("t"))) == "t"
    assert "dropped" not in all_told(llm)


async def test_print_prompt_shows_what_would_be_sent_and_sends_nothing(capsys):
    writer = Writer(llm := always("t"))
    await ferrule.print_prompt(writer.title, "tea")
    assert (llm.call_count, len(writer.events)) == (0, 0)
    await writer.title("tea")
    printed = capsys.readouterr().out
    assert all(each.content in printed for each in llm.last_request.messages)
    with pytest.raises(ConfigError, match="takes a generation method"):
        await ferrule.print_prompt(print)
