"""A plain script, at a real terminal."""

import shutil
import sys
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.commands import Commands, exit_status, read_until

SCRIPT = """
import sys
from bank import Bank
from ferrule import Rejected

for amount in sys.argv[1:]:
    try:
        print("result:", Bank().pay(amount, memo="\\x1b[2J"))
    except Rejected as refusal:
        print("result:", refusal)
"""


@pytest.fixture
def commands(tmp_path):
    shutil.copy(Path(__file__).parents[1] / "support" / "bank.py", tmp_path)
    (tmp_path / "script.py").write_text(SCRIPT)
    with closing(Commands(tmp_path)) as opened:
        yield opened


def test_each_answer_decides_its_own_call_and_typing_ahead_decides_none(commands, tmp_path):
    child = commands.at_terminal("script.py", 60, 70, 80, 90, program=sys.executable)
    child.sendline("y")
    child.expect_exact("Approve?")
    assert 'amount = "60"' in child.before
    assert "\x1b" not in child.before
    for answer, prompt in [("maybe", "Approve?"), ("n", "Reason"), ("too much", "Approve?")]:
        child.sendline(answer)
        child.expect_exact(prompt)
    assert ": too much" in child.before
    child.sendline("y")
    child.expect_exact("Approve?")
    child.sendline("a")
    assert exit_status(child) == 0
    assert (tmp_path / "ledger").read_text() == "paid 70\npaid 80\npaid 90\n"


@pytest.mark.slow
def test_the_question_goes_away_when_it_is_answered_elsewhere(commands):
    child = commands.at_terminal("script.py", 60, program=sys.executable)
    child.expect_exact("Approve?")
    commands("approve", commands.json("approvals")[0]["id"])
    child.expect_exact("result: paid 60")
    assert exit_status(child) == 0


def test_ctrl_c_at_the_question_leaves_the_call_waiting(commands, tmp_path):
    child = commands.at_terminal("run", "bank.py:Bank.payroll", "--args", '{"amounts": [60]}')
    child.expect_exact("Approve?")
    child.sendintr()
    assert exit_status(child) == 130
    assert [run["status"] for run in commands.json("runs")] == ["waiting"]
    assert not (tmp_path / "ledger").exists()


@pytest.mark.slow
def test_a_yes_that_is_piped_in_is_no_approval(commands, tmp_path):
    script = commands.start("script.py", 60, program=sys.executable)
    script.stdin.write("y\n")
    script.stdin.flush()
    commands("reject", read_until(script.stderr, "To approve").split()[-1])
    assert "was rejected" in commands.finish(script).out
    assert not (tmp_path / "ledger").exists()
