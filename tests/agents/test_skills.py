import copy
import importlib
import json
import sys

import pytest

from ferrule import Agent, CodeActConfig, CodeActStrategy, ConfigError, Skill, TextSkill, doc, strategy, tool
from ferrule.sandbox import JailStatus, jail_status
from tests.agents.scripts import output_of, result, script
from tests.support.skills import write_skill

jailed = pytest.mark.skipif(not jail_status().available, reason=jail_status().detail)
LONG = "Converts between units of length, with a description far longer than sixty-five characters."


class Units(Skill):
    """Converts between units of length, with a description
    far longer than sixty-five characters.

    Always round at the end.
    """

    context_block = ("conversions", "self.units.count")
    count = 0

    @tool(effect="read")
    def to_metres(self, feet: float) -> float:
        """Feet to metres."""
        return feet * 0.3048

    def attach(self, agent):
        self._seen = ["attach"]

    def detach(self):
        self._seen.append("detach")


class Till:
    """Takes money."""

    def __init__(self):
        self.total = 0

    def add(self, amount: int) -> int:
        self.total += amount
        return self.total

    def _empty(self):
        self.total = 0


class Worker(Agent):
    def __init__(self, **skills):
        for name, skill in skills.items():
            setattr(self, name, skill)

    async def work(self) -> None:
        """Work."""
        ...


async def test_the_prefix_has_one_whole_line_per_skill_and_no_guide(tmp_path, executor):
    folder = write_skill(
        tmp_path, "pdf", "Use the SECOND tray.", head="description: |\n  Prints.\n  Use: often"
    )
    agent = Worker(
        units=Units(), pdf=TextSkill(path=folder), tone=Skill(content="# Tone\nBe kind.\n\nAlways.")
    )
    llm = script(
        "print(doc(self.units), doc(self.pdf), doc(self.tone), self.units.to_metres(10))", result(None)
    )
    await agent.work(llm=llm)
    second = llm.last_request.messages
    await agent.work(llm=(llm := script(result(None))))
    first = llm.last_request.messages
    assert first[0].content == second[0].content
    assert first[0].content.partition("# Skills\n")[2].splitlines()[1:] == [
        f"- self.units: {LONG}",
        "- self.pdf: Prints. Use: often",
        "- self.tone: Be kind.",
    ]
    shown = "\n".join(each.content for each in second if each.role == "tool")
    for part in ("Always round", "def to_metres", "SECOND tray", "Always.", "3.048"):
        assert part in shown and part not in first[0].content
    assert "attach" not in shown and "conversions" in second[-1].content


async def test_a_guide_that_is_too_long_is_cut_and_not_dropped(executor):
    agent = Worker(tome=Skill(content="Start here.\n\n" + "word " * 10_000))
    shown = await output_of(agent.work, "print(doc(self.tome))")
    assert shown.startswith("Start here.") and "cut short" in shown


async def test_an_agent_with_no_skills_has_no_block(executor):
    await Worker().work(llm=(llm := script(result(None))))
    assert "# Skills" not in llm.last_request.messages[0].content


def test_a_skill_is_attached_and_detached_with_its_context_block():
    agent = Worker(units=(first := Units()))
    assert first._agent is agent and "conversions" in agent.context
    agent.units = second = Units()
    del agent.units
    assert first._seen == second._seen == ["attach", "detach"] and "conversions" not in agent.context


async def test_a_skill_on_the_class_is_listed(executor):
    class Shared(Worker):
        units = Units()

    await Shared().work(llm=(llm := script(result(None))))
    assert LONG in llm.last_request.messages[0].content and Shared.units._seen == ["attach"]


async def test_a_wrapped_object_is_forwarded_through_the_gate(executor):
    agent = Worker(till=Skill(till := Till()))
    agent._till = till
    code = """
        print(self.till.add(2), self.till.total, doc(self.till))
        for attempt in (lambda: self.till.add("eighty"), lambda: self.till._empty()):
            try:
                attempt()
            except Exception as error:
                print(type(error).__name__)
    """
    shown = await output_of(agent.work, code)
    assert shown.startswith("2 2") and "def add" in shown and shown.endswith("InvalidCall\nAttributeError")
    assert agent.till.add(3) == 5 and "add" in dir(agent.till) and "Takes money" in doc(agent.till)


@jailed
async def test_pandas_works_on_a_granted_folder_and_nowhere_else(tmp_path):
    import pandas as pd

    (data := tmp_path / "data").mkdir()
    for folder in (data, tmp_path):
        (folder / "x.csv").write_text("x\n1\n4\n5\n")

    class Analyst(Worker):
        @strategy(CodeActStrategy(config=CodeActConfig(read=[data], cell_timeout=120)))
        async def work(self) -> None: ...

    code = f"""
        df = self.pd.read_csv({str(data / "x.csv")!r})
        print(len(df), df[df.x > 3].x.sum(), self.pd.__name__)
        for attempt in (
            lambda: self.pd.read_csv({str(tmp_path / "x.csv")!r}), lambda: df.to_csv({str(data / "y.csv")!r})
        ):
            try:
                attempt()
            except PermissionError:
                print("refused")
    """
    agent = Analyst(pd=Skill(pd))
    assert await output_of(agent.work, code) == "3 9 pandas\nrefused\nrefused"
    assert copy.deepcopy(agent).pd.DataFrame is pd.DataFrame


@jailed
@pytest.mark.parametrize("file", ["rates.py", "rates/__init__.py"])
async def test_a_module_of_the_project_is_imported_in_the_sandbox(tmp_path, monkeypatch, file):
    (tmp_path / file).parent.mkdir(exist_ok=True)
    (tmp_path / file).write_text("used = []\ndef vat(x):\n    used.append(x)\n    return x * 2\n")
    monkeypatch.syspath_prepend(tmp_path)
    try:
        rates = importlib.import_module("rates")
        agent = Worker(rates=Skill(rates, content="Doubles."))
        assert (await output_of(agent.work, "print(self.rates.vat(4), doc('rates'))")).startswith(
            "8 Doubles."
        )
        assert rates.used == []
    finally:
        del sys.modules["rates"]


def test_without_a_jail_a_module_needs_the_opt_in(monkeypatch):
    for module in ("ferrule.sandbox", "ferrule.agents.skills.held"):
        monkeypatch.setattr(f"{module}.jail_status", lambda: JailStatus(False, "only Linux has a jail"))

    class Trusting(Worker):
        @strategy(CodeActStrategy(config=CodeActConfig(executor="cpython", confine=False)))
        async def work(self) -> None: ...

    with pytest.raises(ConfigError, match='executor="cpython", confine=False'):
        Worker(json=Skill(json))
    assert Trusting(json=Skill(json)).json.dumps(1) == "1"


@pytest.mark.parametrize(
    ("build", "said"),
    [
        (Skill, "takes a module"),
        (lambda: Skill("skills/pdf"), "TextSkill"),
        (lambda: Skill(lambda: 1), "could not import"),
        (lambda: Units(json), "cannot also wrap"),
    ],
)
def test_a_skill_that_could_not_work_is_refused(build, said):
    with pytest.raises(ConfigError, match=said):
        build()
