import pytest

import ferrule
from ferrule import Chat, Conflict, InteractiveAgent, NotFound, Skill, SkillRegistry, TextSkill, tool
from tests.agents.scripts import output_of, result, script, text
from tests.support.skills import write_skill

EXTENSION = 'from ferrule import Skill\nclass Greeter(Skill):\n    "Greets."\n    def hi(self) -> str:\n'


class Counter(Skill):
    """Counts."""

    requires = ("base.style-guide",)
    context_block = ("count", "self.counter.n")

    def __init__(self, n=0):
        self.n = n

    def bump(self) -> int:
        self.n += 1
        return self.n


class Host(InteractiveAgent):
    def __init__(self, llm=None):
        super().__init__(llm)
        self.skills = SkillRegistry(self)
        self.skills.register("base.style-guide", Skill(content="Be brief."))
        self.skills.register("base.counter", Counter, n=5)
        self.skills.discover_library()

    @tool(approval=True)
    def publish(self) -> None: ...

    async def work(self) -> None: ...

    async def count(self) -> int: ...


async def system_of(agent):
    await agent.work(llm=(llm := script(result(None))))
    return llm.last_request.messages[0].content


async def test_only_an_active_skill_is_listed_or_in_reach(executor):
    agent = Host()
    assert agent.skills.loaded() == ["base.counter", "base.style-guide"] and agent.skills.activated() == []
    assert agent.counter is agent.skills["base.counter"] and "counter" not in await system_of(agent)
    assert "no attribute 'counter'" in await output_of(agent.work, "self.counter.bump()")
    assert agent.skills.activate(["*.count*"]) == ["base.counter", "base.style-guide"]
    assert "- self.style_guide: Be brief." in await system_of(agent) and "count" in agent.context
    assert "base.counter (active as self.counter): Counts." in agent.skills.status()
    assert agent.skills.deactivate(["base.counter"]) == ["base.counter"]
    assert "counter" not in await system_of(agent) and "count" not in agent.context


async def test_the_model_cannot_load_code(executor):
    for name in ("register", "discover_skills_dirs", "discover_library", "reload"):
        assert f"no attribute '{name}'" in await output_of(Host().work, f"self.skills.{name}('x')")


def test_mistakes_are_named_and_change_nothing():
    skills = Host().skills
    with pytest.raises(NotFound, match=r"base\.counter"):
        skills.activate(["base.countr"])
    for name in ("base.counter", "other.publish", "other.import"):
        with pytest.raises(Conflict):
            skills.register(name, Counter)
    skills.register("needy", Counter).requires = ["absent"]
    with pytest.raises(NotFound, match="needy requires another, and there is no skill absent"):
        skills.activate("needy")
    assert skills.activated() == []


async def test_folders_give_commands_and_extensions_and_a_bad_one_is_reported(tmp_path, caplog, executor):
    write_skill(folder := tmp_path / "mine", "message")
    (folder / "greeter.py").write_text(EXTENSION + "        return 'one'\n")
    (folder / "broken.py").write_text("1 / 0")
    agent = Host()
    agent.skills.discover_skills_dirs([folder, tmp_path / "absent"])
    assert agent.skills.activate(["cmd.*", "ext.*"]) == ["cmd.message", "ext.greeter"]
    assert "broken.py cannot be loaded" in caplog.text and agent.skill_message.id == "message"
    system = await system_of(agent)
    assert "- self.greeter: Greets." in system and "About message" not in system

    (folder / "greeter.py").write_text(EXTENSION + "        return 'two'\n")
    write_skill(folder, "message", "Changed.")
    await agent.skills.reload()
    assert agent.greeter.hi() == "two" and "Changed." in ferrule.doc(agent.skill_message)
    (folder / "greeter.py").write_text("def")
    with pytest.raises(ferrule.ConfigError, match="SyntaxError"):
        await agent.skills.reload("ext.greeter")
    assert agent.greeter.hi() == "two"


def test_the_library_is_taken_from_by_name(tmp_path):
    write_skill(tmp_path / "skills", "notes")
    assert TextSkill.from_library("notes").description == "About notes."
    skills = Host().skills
    assert "lib.notes" in skills.discovered() and "lib.notes" not in skills.loaded()
    assert skills.load("lib.notes") == ["lib.notes"] and skills["lib.notes"].id == "notes"
    with pytest.raises(NotFound, match="notes"):
        TextSkill.from_library("note")


async def test_activation_survives_a_resume(caplog, executor):
    code = """
        self.skills.activate(["base.counter", "lib.ferrule-policy"])
        self.counter.bump()
        self.publish()
        return self.counter.bump() * len(self.ferrule_policy.read_file("SKILL.md")[:3])
    """
    with pytest.raises(ferrule.Waiting) as waiting:
        await ferrule.run(Host(script(code)).count, run_id="r", wait=False)
    await ferrule.approve(waiting.value.approvals[0].id)
    fresh = Host(script())
    assert await ferrule.run(fresh.count, run_id="r") == 21
    assert "lib.ferrule-policy" in fresh.skills.activated() and "could not be restored" not in caplog.text


async def test_activation_survives_reopening_a_chat(executor):
    code = 'self.skills.activate(["base.counter", "lib.ferrule-policy"]); self.counter.bump()'
    await Chat(Host(script(code, text("On."))), id="c").send("Go")
    agent = Chat(Host(), id="c").agent
    assert agent.counter.n == 6 and "- self.ferrule_policy: " in await system_of(agent)
