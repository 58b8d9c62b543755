import pytest

import ferrule
from ferrule import (
    Chat,
    Denied,
    InteractiveAgent,
    InvalidCall,
    Rule,
    ShellTools,
    Skill,
    SkillRegistry,
    run_slash_command,
    slash_command,
    tool,
)
from ferrule.core.operation import VERBATIM, Operation
from tests.agents.scripts import all_told, script, task_of, text
from tests.support.skills import write_skill


class Dice(Skill):
    """Rolls dice."""

    @slash_command("roll", argument_hint="COUNT [sides=N]")
    def throw(self, count: int, sides: int = 6) -> list[int]:
        return [sides] * count

    @slash_command
    async def say(self, args: str) -> str:
        return args.upper()

    @slash_command(output_to_agent=False)
    def secret(self) -> str:
        return "yours"


class Coder(InteractiveAgent):
    def __init__(self, root, llm=None):
        super().__init__(llm)
        self.shell, self.dice, self.done = ShellTools(root / "work"), Dice(), []
        SkillRegistry(self).discover_skills_dirs([root / "commands"])

    def wipe(self) -> None:
        self.done.append("wipe")

    def tidy(self) -> None:
        self.wipe()

    async def apart(self) -> None:
        await ferrule.run(self.dice.say, "x", run_id="apart")

    @tool(approval=True)
    def publish(self) -> None:
        self.done.append("publish")


@pytest.fixture
def root(tmp_path):
    (tmp_path / "work/docs").mkdir(parents=True)
    for name in ("x", "docs/a.md"):
        (tmp_path / "work" / name).write_text("hello\n")
    return tmp_path


def command(root, head, body="Do it."):
    files = {"notes.md": "Noted.", "scripts/a.sh": "echo ran", "scripts/b.sh": "echo ran"}
    write_skill(root / "commands", "go", body, head=f"description: Goes.\n{head}", files=files)


def trying(*calls):
    each = (
        "try:\n    {}\n    self.message('ok')\nexcept Exception as e:\n    self.message(type(e).__name__)\n"
    )
    return "".join(map(each.format, calls))


async def outcomes(root, allowed, calls, **options):
    command(root, f"allowed-tools: {allowed}")
    chat = Chat(Coder(root, script(trying(*calls), text("End."))), **options)
    await run_slash_command(chat.agent, "/go")
    return dict(zip(calls, (await chat.respond()).replies, strict=False))


async def test_a_method_gets_the_line_or_checked_words_and_its_result_is_queued(root):
    agent = Coder(root)
    assert (await run_slash_command(agent, "/say  it's a \"b")).text == "IT'S A \"B"
    assert (await run_slash_command(agent, "/say")).value == ""
    assert (await run_slash_command(agent, "/secret")).text == "yours"
    rolled = await run_slash_command(agent, "/ROLL 2 sides=4")
    assert (rolled.command, rolled.args, rolled.value, rolled.text) == ("roll", "2 sides=4", [4, 4], "[4, 4]")
    for line, said in (("/roll many", "count"), ("/roll '2", "closing quotation"), ("/roll 1 2 3", "throw")):
        with pytest.raises(InvalidCall, match=said):
            await run_slash_command(agent, line)
    assert [each.command for each in agent.queue_manager.drain()["slash_commands"]] == ["say", "say", "roll"]


async def test_a_guide_reaches_the_model_whole_and_its_skill_is_lent_for_the_turn(root, executor):
    command(root, "", "Start. " + "Step. " * 2000 + "Ship $ARGUMENTS[1] of $ARGUMENTS.")
    attempt = trying("self.go.read_file('notes.md')")
    chat = Chat(Coder(root, llm := script(attempt, text("1"), attempt, text("2"))))
    await run_slash_command(chat.agent, r"/go a\1 v2")
    assert (await chat.respond()).replies == ["ok", "1"]
    assert r"Ship v2 of a\1 v2." in task_of(llm.last_request)
    assert (await chat.send("Again")).replies == ["AttributeError", "2"]


async def test_a_skill_that_is_not_user_invocable_is_refused(root):
    command(root, "user-invocable: false")
    with pytest.raises(Denied, match="user-invocable"):
        await run_slash_command(agent := Coder(root), "/go")
    assert not agent.queue_manager.any_waiting()


def run(line):
    return f"await self.shell.run({line!r})"


@pytest.mark.parametrize(
    ("allowed", "passing", "denied"),
    [
        (
            "Bash(git:*) Read",
            [
                run("git status"),
                "await self.shell.read('x')",
                "self.go.read_file('notes.md')",
                "self.v.a = 1",
            ],
            [
                *map(run, ["git status; rm x", "git $(rm x)", "git `rm x`", "git log | rm x", "git log > x"]),
                "await self.shell.write_file('x', '')",
                "await self.shell.replace('x', 'hello', '')",
                "[each async for each in self.shell.run_stream('rm x')]",
                "await self.go.run_script('a.sh')",
                "self.done = []",
                "self.wipe()",
            ],
        ),
        ("Grep, Glob", [run("grep -rn 'a|b' ."), run("find . -name '*.md'")], [run("find . -delete")]),
        (
            "Edit(docs/**) Write(./new.txt)",
            [
                "await self.shell.replace('docs/a.md', 'hello', 'b')",
                "await self.shell.write_file('new.txt', '')",
            ],
            ["await self.shell.replace('docs/../x', 'hello', '')", "await self.shell.write_file('x', '')"],
        ),
        (
            "Bash(bash scripts/a.sh:*)",
            ["await self.go.run_script('a.sh', 1)"],
            ["await self.go.run_script('b.sh')"],
        ),
        ("tidy apart dice.throw", ["self.dice.throw(1)"], ["self.tidy()", "await self.apart()"]),
        ("[]", [], ["self.wipe()"]),
    ],
)
async def test_allowed_tools_holds_at_the_gate(root, allowed, passing, denied):
    if not ferrule.sandbox.jail_status().available:
        pytest.skip("the cell needs the cpython executor")
    expected = dict.fromkeys(passing, "ok") | dict.fromkeys(denied, "Denied")
    assert await outcomes(root, allowed, [*passing, *denied]) == expected
    assert (root / "work/x").read_text() == "hello\n"


@pytest.mark.parametrize("allowed", ["mcp__my-docs__look_up", "['My Docs/look-up']", "mcp__my-docs__look*"])
async def test_an_mcp_tool_is_named_by_its_server(root, allowed):
    class Docs:
        def __ferrule_operations__(self, prefix):
            facts = {"handler": lambda: None, "signature": VERBATIM, "mode": "sync", "server": "my-docs"}
            return {name: Operation(name=f"my-docs.{name}", **facts) for name in ("look_up", "erase")}

    command(root, f"allowed-tools: {allowed}")
    chat = Chat(Coder(root, script(trying("self.docs.look_up()", "self.docs.erase()"), text("End."))))
    chat.agent.docs = Docs()
    await run_slash_command(chat.agent, "/go")
    assert (await chat.respond()).replies == ["ok", "Denied", "End."]


async def test_allowed_tools_grants_nothing(root, executor):
    rules = [Rule(tool="coder.wipe", then="deny")]
    with ferrule.Runtime(project=root, policy=rules) as strict:
        assert await outcomes(root, "wipe", ["self.wipe()"], runtime=strict) == {"self.wipe()": "Denied"}


async def test_the_limit_holds_in_a_resumed_turn_and_ends_with_it(root, executor):
    command(root, "allowed-tools: publish")
    first = script(trying("self.go.read_file('notes.md')", "self.publish()", "self.wipe()"))
    chat = Chat(Coder(root, first), id="c")
    await run_slash_command(chat.agent, "/go")
    with pytest.raises(ferrule.Waiting) as waiting:
        await chat.respond(wait=False)
    await ferrule.approve(waiting.value.approvals[0].id)
    command(root, "")
    chat = Chat(Coder(root, script(text("1"), trying("self.wipe()"), text("2"))), id="c")
    assert (await chat.resume()).replies == ["ok", "ok", "Denied", "1"]
    assert (await chat.send("Now wipe")).replies == ["ok", "2"] and chat.agent.done == ["publish", "wipe"]


async def test_the_limit_holds_when_handle_is_called_directly_but_spares_context_blocks(root, executor):
    command(root, "allowed-tools: Read")
    agent = Coder(root, llm := script("self.wipe()", text("End.")))
    agent.context.set_dynamic("luck", "self.dice.throw(3)")
    await run_slash_command(agent, "/go")
    await agent.handle(agent.queue_manager.drain())
    assert "denied by the allowed-tools of /go: Read" in all_told(llm) and "[6, 6, 6]" in all_told(llm)


async def test_names_that_match_nothing_are_warned_of(root, caplog):
    command(root, "allowed-tools: Read WebFetch Bash(git:*) wipe mcp__docs__search")
    await run_slash_command(Coder(root), "/go")
    assert caplog.messages == ["/go: allowed-tools names no tool of this agent: WebFetch, mcp__docs__search"]


@pytest.mark.parametrize(("line", "advised"), [("ls", False), ("git log | head", True)])
async def test_a_denial_asks_for_a_plain_command_only_if_it_was_not_one(root, line, advised):
    command(root, "allowed-tools: Bash(git:*)")
    chat = Chat(Coder(root, llm := script(run(line), text("End."))))
    await run_slash_command(chat.agent, "/go")
    await chat.respond()
    told = str(llm.last_messages[-1])
    assert "allowed-tools" in told and ("must be plain" in told) == advised
