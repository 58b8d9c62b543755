"""The tools as an agent uses them: from the sandbox, and across a resume."""

import asyncio

import psutil
import pytest

import ferrule
from ferrule import (
    Agent,
    CodeActConfig,
    CodeActStrategy,
    FakeLLMClient,
    Match,
    ShellResult,
    ShellTools,
    Todo,
    TodoManager,
    strategy,
    tool,
)
from ferrule.core.codec import Codec, CodecError


class Coder(Agent):
    def __init__(self, folder, llm=None):
        super().__init__(llm)
        self.shell, self.todos = ShellTools(folder), TodoManager()

    @tool(approval=True)
    async def ask(self) -> None:
        """Wait for a person."""

    async def work(self) -> list:
        """Work."""
        ...

    @strategy(CodeActStrategy(config=CodeActConfig(executor="monty")))
    async def work_on_monty(self) -> list:
        """Work."""
        ...

    @tool(effect="flow")
    async def plan(self) -> str:
        todo = self.todos.add("plan")
        todo.v.size = 1
        await self.ask()
        todo.v.size += 1
        return todo.id

    @tool(effect="flow")
    async def impatient(self) -> int:
        await self.shell.run("true")
        try:
            return (await asyncio.wait_for(self.shell.run("echo x >> log; sleep 60"), 1)).returncode
        except TimeoutError:
            return (await self.shell.run("exit 130")).returncode


async def test_values_keep_their_behaviour_in_the_sandbox(runtime, work):
    code = """
await self.shell.write_file("a", "one\\ntwo\\nthree\\n")
found = await self.shell.run("grep -n t a")
await self.shell.replace(found.matches[0], "2")
edit = await self.shell.replace((await self.shell.read("a"))[3:3], new="3")
todo, refusals = self.todos.add("x", items=[]), []
for change in ("todo.v.x = 1", "todo.vars['x'] = 1", "todo.v.items.append(1)", "todo.status = 'done'"):
    try:
        exec(change, {"todo": todo})
    except TypeError as error:
        refusals.append(str(error))
kinds = [chunk.kind async for chunk in self.shell.run_stream("echo a")]
pid = int(await self.shell.run("echo $$"))
return [found.splitlines(), found.success, edit.new_text, refusals, kinds, pid]
"""
    lines, success, new_text, refusals, kinds, pid = await Coder(work, FakeLLMClient([code])).work()
    assert (lines, success, new_text, kinds) == (["2:two", "3:three"], True, "3", ["stdout", "done"])
    assert len(refusals) == 4 and "set_var" in refusals[0]
    assert (work / "a").read_text() == "one\n2\n3\n"
    assert not psutil.pid_exists(pid)


async def test_on_monty_a_result_is_text_and_what_is_missing_says_so(runtime, work):
    code = """
result = await self.shell.run("seq 3 | tee a")
match, refusals = await self.shell.read("a", lines=(2, 2)), []
await self.shell.replace(match, "two")
for attempt in (lambda: match[2], lambda: self.todos.add("x").v):
    try:
        attempt()
    except (AttributeError, TypeError) as error:
        refusals.append(str(error))
return [result.splitlines(), result.success, *refusals]
"""
    lines, success, narrowing, variables = await Coder(work, FakeLLMClient([code])).work_on_monty()
    assert (lines, success, (work / "a").read_text()) == (["1", "2", "3"], True, "1\ntwo\n3\n")
    assert "Match cannot be indexed" in narrowing and "Todo.v is not available" in variables


async def test_folder_exports_and_todos_come_back_and_nothing_runs_twice(runtime, work):
    (work / "key").write_text("a-secret-value")
    code = """
await self.shell.run("export KEY=$(cat key); mkdir sub; cd sub; echo once >> log")
first = await self.shell.run("grep -n once log")
a = self.todos.add("a"); self.todos.add("b", deps=[a.id]); self.todos.comment(a.id, "hello")
await self.ask()
after = await self.shell.run("cat log; echo ${#KEY}")
blocked = [todo.title for todo in self.todos.list_todos("blocked")]
return [after.split(), after.note, first.matches[0].text, blocked, self.todos.comments(a.id)[0].body]
"""
    llm = FakeLLMClient([code])
    with pytest.raises(ferrule.Waiting) as waiting:
        await ferrule.run(Coder(work, llm).work, run_id="r", wait=False)
    await ferrule.approve(waiting.value.approvals[0].id)
    words, note, *rest = await ferrule.run(Coder(work, llm).work, run_id="r")
    assert words == ["once", "14"] and "new shell" in note and rest == ["once\n", ["b"], "hello"]
    files = [file for file in runtime.journal.home.rglob("*") if file.is_file() and "lock" not in file.name]
    assert not any(b"a-secret-value" in file.read_bytes() for file in files)


async def test_a_replayed_todo_still_writes_through_to_its_list(runtime, work):
    with pytest.raises(ferrule.Waiting) as waiting:
        await ferrule.run(Coder(work).plan, run_id="r", wait=False)
    await ferrule.approve(waiting.value.approvals[0].id)
    coder = Coder(work)
    assert coder.todos.get_var(await ferrule.run(coder.plan, run_id="r"), "size") == 2


async def test_a_flow_that_cancels_a_command_goes_on_without_repeating_it(runtime, work):
    assert await ferrule.run(Coder(work).impatient, wait=False) == 130
    assert (work / "log").read_text() == "x\n"


def test_the_doc_of_a_result_lists_its_own_fields_and_not_those_of_str():
    text = ferrule.doc(ShellResult)
    assert "returncode: int" in text and "zfill" not in text


@pytest.mark.parametrize(
    ("value", "fields"),
    [
        (Match("a", 1, 1, "x"), {"path": ["a"]}),
        (Match("a", 1, 1, "x"), {"end": 10**9}),
        (Match("a", 1, 1, "x"), {"start": 0, "end": 0}),
        (ShellResult(), {"matches": ["x"]}),
        (ShellResult(), {"__class__": "x"}),
        (Todo("1", "x"), {"status": "odd"}),
        (Todo("1", "x"), {"_owner": "x"}),
    ],
)
def test_malformed_fields_are_refused(value, fields):
    data = Codec().encode(value)
    assert Codec().decode(data) == value
    with pytest.raises(CodecError):
        Codec().decode(data | {"fields": data["fields"] | fields})
