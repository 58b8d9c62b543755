"""Skills in `ferrule chat`, piped and in a real pseudo-terminal."""

import pytest

from ferrule.skills.library.library import Library
from tests.cli.chat.test_terminal import Seat
from tests.support.model_server import Reply
from tests.support.skills import write_skill

pytestmark = pytest.mark.slow

AGENT = '''
from ferrule import InteractiveAgent, Skill, slash_command, tool

class Deploys(Skill):
    """Ships things."""

    @slash_command(completions=["staging", "production"])
    @tool(approval=True)
    def deploy(self, where: str) -> str:
        """Ship it."""
        return f"shipped to {where}"

    @slash_command(output_to_agent=False)
    def double(self, n: int) -> str:
        return f"that makes {n * 2}"

class Ops(InteractiveAgent):
    def __init__(self):
        self.deploys = Deploys()
'''


def test_a_session_has_the_projects_skills_and_their_limits(cli, model, ledger, tmp_path, runtime):
    skills = tmp_path / "skills"
    write_skill(skills, "audit", "Audit $ARGUMENTS.", head="description: Audits.\nallowed-tools: WebFetch")
    write_skill(skills, "inner", head="description: Inner.\nuser-invocable: false")
    write_skill(skills, "manual", head="description: By hand.\ndisable-model-invocation: true")
    write_skill(Library(runtime.home).shelf.custom, "unasked")
    server = model(["self.bank.pay(5)", Reply("Refused."), "self.bank.pay(6)", Reply("Paid.")])
    ended = cli("chat", "--id", "s", stdin="/help\n/skills\n/audit May\nPay\n/inner\n", status=1)
    system = server.requests[0].json["messages"][0]["content"]
    assert all(f"- self.{name}: " in str(system) for name in ("audit", "inner", "ferrule_calls"))
    assert "unasked" not in str(system) and "By hand" not in str(system)
    assert "Audit May." in server.requests[0].last_text and "allowed-tools" in server.requests[1].last_text
    assert ledger() == ["paid 6"] and ended.out == "Refused.\nPaid.\n"
    assert "/manual " in ended.err and ended.err.count("/inner") == 1
    assert "names no tool of this agent: WebFetch" in ended.err and "user-invocable: false" in ended.err
    assert "> /audit May" in cli("chat", "--id", "s", stdin="/history\n").err


def test_commands_are_completed_approved_and_answered_at_a_terminal(cli, model, tmp_path):
    (tmp_path / "ops.py").write_text(AGENT)
    server = model([Reply("It is live.")])
    seat = Seat(cli, "ops.py:Ops")
    seat.types("/double two")
    seat.sees("n must be")
    seat.types("/double 21")
    seat.sees("that makes 42")
    seat.asked()
    for typed, offered, completed in (
        ("/dep", "Ship it.", "> /deploy"),
        (" st", "staging", "/deploy staging"),
    ):
        seat.child.send(typed)
        seat.sees(offered)
        seat.child.send("\t")
        seat.sees(completed)
    seat.child.send("\r")
    seat.types("y", at="[a]lways:")
    seat.sees("It is live.")
    seat.leaves()
    assert len(server.requests) == 1 and "shipped to staging" in server.requests[0].last_text


def test_an_installed_skill_is_a_command_and_keeps_its_limit_after_a_resume(cli, model, tmp_path, runtime):
    custom, head = Library(runtime.home).shelf.custom, f"description: {'Ships. ' * 99}\nallowed-tools: deploy"
    write_skill(custom, "ship_it", "Ship $ARGUMENTS.", head=head, files={"notes.md": "Mind the gap"})
    write_skill(custom, "inner", head="description: Inner.\nuser-invocable: false")
    (tmp_path / "ops.py").write_text(AGENT)
    reads = "print(self.ship_it.read_file('notes.md'))"
    server = model(["self.deploys.deploy('x')", reads, "self.deploys.double(1)", Reply("Shipped.")])
    asked = cli("chat", "ops.py:Ops", "--id", "s", stdin="/help\n/ship-it May\n", status=3)
    assert "/ship-it " in asked.err and "/inner" not in asked.err and asked.err.count("Ships.") == 10
    assert "Ship May." in server.requests[0].last_text
    cli("approve", cli.json("approvals")[0]["id"])
    ended = cli("chat", "--id", "s", stdin="/inner\n", status=1)
    assert ended.out == "Shipped.\n" and "user-invocable: false" in ended.err
    assert "Mind the gap" in server.requests[2].last_text and "allowed-tools" in server.requests[3].last_text


def test_a_skill_that_is_dropped_in_during_a_chat_is_a_command(cli, model, tmp_path, runtime):
    (tmp_path / "ops.py").write_text(AGENT)
    server = model([Reply("Noted it.")])
    seat = Seat(cli, "ops.py:Ops")
    seat.types("/notes")
    seat.sees("there is no command")
    write_skill(Library(runtime.home).shelf.custom, "notes", "Note $ARGUMENTS.")
    seat.types("/notes milk")
    seat.sees("Noted it.")
    seat.leaves()
    assert "Note milk." in server.requests[0].last_text
