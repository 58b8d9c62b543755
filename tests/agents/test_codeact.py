import asyncio
import dataclasses
from contextlib import suppress

import pytest

import ferrule
from ferrule import Agent, CodeActConfig, CodeActStrategy, GenerationError, InvariantError, strategy, tool
from tests.agents.scripts import all_told, calls, last_told, result, script, text

pytestmark = pytest.mark.usefixtures("executor")


def worker(llm, returns=int, **config):
    class Worker(Agent):
        done: list[str] = []

        def note(self, what: str) -> None:
            self.done.append(what)

        @tool(approval=True)
        async def ship(self, item: str) -> str:
            self.done.append(item)
            return item

        @tool(approval=True)
        def pay(self) -> None:
            self.done.append("paid")

        @strategy(CodeActStrategy(config=CodeActConfig(**config)))
        async def work(self) -> returns:
            """Work."""
            ...

    return Worker(llm)


def test_the_defaults():
    expected = {
        "max_iterations": None,
        "max_retries": 3,
        "max_consecutive_text_only": 3,
        "cell_timeout": None,
    }
    expected |= {"max_tokens": None, "temperature": None, "preconditions": (), "postconditions": ()}
    assert expected.items() <= dataclasses.asdict(CodeActConfig()).items()


@pytest.mark.parametrize(
    "wrong", [{"max_retries": -1}, {"max_iterations": 0}, {"cell_timeout": "5"}, {"postconditions": [None]}]
)
def test_a_wrong_setting_is_refused_where_it_is_written(wrong):
    with pytest.raises(ferrule.ConfigError, match=next(iter(wrong))):
        CodeActConfig(**wrong)


async def test_variables_last_for_one_call_and_settings_reach_the_model():
    agent = worker(llm := script("x = 20", "return x + 1", "x", "return 0"), max_tokens=99, temperature=0.0)
    assert await agent.work() == 21
    await agent.work()
    assert "NameError" in last_told(llm)
    assert (llm.last_request.max_tokens, llm.last_request.temperature) == (99, 0.0)


async def test_a_traceback_shows_the_line_and_names_the_calls_that_took_effect():
    await worker(llm := script("self.note('a')\nratio = 1 / 0", "return 0")).work()
    assert "ratio = 1 / 0" in last_told(llm)
    assert "do not repeat them: worker.note" in last_told(llm)
    assert "ferrule/" not in last_told(llm)


async def test_a_misfit_is_fed_back_until_the_retries_are_spent():
    assert await worker(llm := script("return 'many'", "return '3'")).work() == 3
    assert 'the result must be an integer, got "many"' in last_told(llm)
    with pytest.raises(GenerationError, match="no usable result in 4 tries"):
        await worker(script(*[result("many")] * 4)).work()


async def test_max_iterations_ends_the_call():
    with pytest.raises(GenerationError, match="after 2 turns"):
        await worker(script("1", "2"), max_iterations=2).work()


async def test_a_postcondition_sends_the_model_back_and_a_precondition_keeps_it_away():
    async def noted(agent, result):
        if not agent.done:
            raise InvariantError("write a note first")

    llm = script("return -1", "return 1", "self.note('a'); return 2")
    assert await worker(llm, postconditions=[lambda n: n > 0, noted]).work() == 2
    assert "postcondition <lambda> does not hold" in all_told(llm)
    assert "write a note first" in last_told(llm)
    for refusal in (lambda agent: False, lambda agent: agent.done):
        with pytest.raises(InvariantError, match="precondition"):
            await worker(script(), preconditions=[refusal]).work()


@pytest.mark.parametrize(
    "reply",
    [
        text("Sure!\n```python\nreturn_result(6 * 7)\n```"),
        text('<tool_call>{"name": "execute_python", "arguments": {"code": "return 42"}}</tool_call>'),
        text('{"name": "return_result", "arguments": {"result": 42}}'),
        text("42"),
        text("return_result(42)"),
        text('execute_python(code="return 42")'),
        text('{"result": 42}'),
        calls(("return_result", {"value": 42})),
        calls(("return_result", {"result": 42, "reason": "it is"})),
        calls(("execute_python", {"code": "```python\nreturn 42\n```"})),
    ],
)
async def test_a_sloppy_reply_is_understood(reply):
    assert await worker(script(reply)).work() == 42


@pytest.mark.parametrize(
    ("reply", "told"),
    [
        (calls(("note", {"what": "a"})), "execute_python with `self.note(...)`"),
        (calls(("execute_python", '{"code": "self.note(')), "not a valid JSON object"),
        (calls(("execute_python", {"source": "1"})), "takes one argument, code"),
        (calls(("execute_python", {"code": "self.note('a')"}), finish_reason="length"), "cut off"),
        (text('<tool_call>{"name": "work", "arguments": {"id": id}}</tool_call>'), "that is your task"),
        (calls(("browse", {})), "the tools are execute_python and return_result"),
        (text("Let me think."), "That text is not the result"),
        (text(""), "the reply is empty"),
    ],
)
async def test_an_unusable_reply_runs_nothing_and_is_explained(reply, told):
    agent = worker(llm := script(reply, result(1)))
    assert (await agent.work(), agent.done) == (1, [])
    assert told in last_told(llm)


async def test_only_slips_in_a_row_end_the_call():
    slip = calls(("nothing", {}))
    assert await worker(script(*[slip, text("Hm."), "1"] * 5, result(1))).work() == 1
    with pytest.raises(GenerationError, match="no tool nothing"):
        await worker(script(*[slip] * 4)).work()
    with pytest.raises(GenerationError, match="replied 3 times with text"):
        await worker(script(*[text("Hm.")] * 3)).work()


async def test_a_refusal_is_not_taken_for_the_result():
    with pytest.raises(ferrule.ModelRefused, match="I cannot"):
        await worker(script(text("I cannot", finish_reason="refusal")), str).work()


async def test_a_result_sent_along_with_a_cell_that_fails_is_not_taken():
    hasty = calls(("execute_python", {"code": "1 / 0"}), ("return_result", {"result": 1}))
    assert await worker(script(hasty, result(2))).work() == 2


@pytest.mark.parametrize("code", ["while True: pass", "import time; time.sleep(3); self.note('late')"])
async def test_r42_a_cell_that_overruns_is_stopped_and_the_run_goes_on(code):
    after = "self.note('next')\ntry:\n    return x == 1\nexcept NameError:\n    return False"
    agent = worker(llm := script("x = 1", code, after), bool, cell_timeout=1)
    assert (await agent.work(), agent.done) == (False, ["next"])
    assert "1 s" in last_told(llm)
    assert "variables that you set are gone" in last_told(llm)


async def test_a_memory_hog_is_stopped_and_the_run_goes_on():
    llm = script("hoard = []\nwhile True: hoard.append('x' * 10**7)", "return 1")
    assert await worker(llm, memory_mb=200).work() == 1
    assert "memory" in last_told(llm)


@pytest.mark.parametrize("clause", ["except Exception", "except", "except BaseException", "finally"])
async def test_r43_no_handler_swallows_the_result(clause):
    agent = worker(script(f"try:\n    return_result(1)\n{clause}:\n    self.note('second')\nreturn 2"))
    assert (await agent.work(), agent.done) == (1, [])


@pytest.mark.parametrize("call", ["await self.ship('paid')", "self.pay()"])
@pytest.mark.parametrize("clause", ["except Exception", "except"])
async def test_r43_no_handler_swallows_a_pause_for_approval(call, clause):
    agent = worker(llm := script(f"try:\n    {call}\n{clause}:\n    self.note('second')\nreturn 1"))
    with pytest.raises(ferrule.Waiting):
        await ferrule.run(agent.work, run_id="r", wait=False)
    assert agent.done == []
    [approval] = await ferrule.approvals()
    await ferrule.approve(approval.id)
    assert await ferrule.run(agent.work, run_id="r") == 1
    assert (agent.done, llm.call_count) == (["paid"], 1)


async def test_r44_ordinary_python_behaves_as_it_does_outside(capsys):
    code = """
def pick():
    try:
        return "try"
    except Exception:
        return "except"
for n in range(4):
    try:
        if n == 1:
            continue
        if n == 2:
            break
        print(pick())
    finally:
        print("finally", n)
"""
    exec(code, {})
    await worker(llm := script(code, result(1))).work()
    assert last_told(llm) == capsys.readouterr().out.rstrip()


async def test_r46_two_approvals_at_once_are_decided_apart():
    code = """
        both = await asyncio.gather(self.ship("red"), self.ship("blue"), return_exceptions=True)
        return [each if isinstance(each, str) else type(each).__name__ for each in both]
    """
    agent = worker(script(code), list[str])
    with pytest.raises(ferrule.Waiting):
        await ferrule.run(agent.work, run_id="r", wait=False)
    ids = {each.arguments["item"]: each.id for each in await ferrule.approvals()}
    assert len(set(ids.values())) == 2
    await ferrule.reject(ids["blue"])
    with suppress(ferrule.Waiting):
        await ferrule.run(agent.work, run_id="r", wait=False)
    await ferrule.approve(ids["red"])
    assert await ferrule.run(agent.work, run_id="r") == ["red", "Rejected"]
    assert agent.done == ["red"]


@pytest.mark.parametrize("limits", [{"turns": 2}, {"tokens": 150}])
async def test_a_capped_run_goes_on_under_a_higher_limit_with_its_variables(limits, runtime):
    def cell(code):
        return calls(("execute_python", {"code": code}), usage=ferrule.Usage(90, 10))

    agent = worker(llm := script(cell("x = 40; self.note('a')"), cell("x += 2"), cell("return x")))
    with pytest.raises(ferrule.LimitExceeded, match=next(iter(limits))):
        await ferrule.run(agent.work, run_id="r", limits=ferrule.Limits(**limits))
    assert [run.status for run in await runtime.runs()] == ["capped"]
    assert await ferrule.run(agent.work, run_id="r") == 42
    assert (agent.done, llm.call_count, len(llm.last_request.messages)) == (["a"], 3, 6)


async def test_a_run_that_is_out_of_time_is_capped_and_goes_on(runtime):
    async def hang(request):
        await asyncio.Event().wait()

    agent = worker(ferrule.FakeLLMClient(respond=hang))
    with pytest.raises(ferrule.LimitExceeded, match="reached its limit"):
        await ferrule.run(agent.work, run_id="r", limits=ferrule.Limits(seconds=0.2))
    assert [run.status for run in await runtime.runs()] == ["capped"]
    assert await ferrule.run(agent.work, run_id="r", llm=script("return 1")) == 1


async def test_a_resume_after_a_stopped_cell_repeats_no_call():
    llm = script("self.note('a')\nwhile True: pass", "x = 5; self.pay(); return x")
    agent = worker(llm, cell_timeout=0.5)
    with pytest.raises(ferrule.Waiting) as waiting:
        await ferrule.run(agent.work, run_id="r", wait=False)
    await ferrule.approve(waiting.value.approvals[0].id)
    assert (await ferrule.run(agent.work, run_id="r"), agent.done) == (5, ["a", "paid"])


async def test_code_uses_the_folders_that_it_is_granted(tmp_path):
    (out := tmp_path / "out").mkdir()
    (tmp_path / "other.txt").write_text("no")
    llm = script(f"open('{out}/a', 'w').write('yes'); open('{tmp_path}/other.txt')", result(1))
    await worker(llm, write=out).work()
    assert (out / "a").read_text() == "yes"
    assert "PermissionError" in last_told(llm)
