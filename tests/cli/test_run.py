import json
import shlex
import signal

import psutil
import pytest

from tests.support.commands import eventually, exit_status, read_until
from tests.support.model_server import Error, ModelServer

PAYROLL = ("run", "bank.py:Bank.payroll", "--args", '{"amounts": [1, 80]}')


def test_R47_a_run_waits_is_approved_and_resumes_with_its_steps_marked(cli, ledger):
    with ModelServer(["first = self.pay(1)", "return_result(first + ', ' + self.pay(80))"]) as server:
        cli.env = server.env()
        waiting = cli.json("run", "bank.py:Bank.work", "--id", "w", "--no-wait", status=3)
        assert [waiting[key] for key in ("id", "status", "result", "error")] == ["w", "waiting", None, None]
        cli("approve", waiting["approvals"][0]["id"])
        resumed = cli("resume", "w")
    assert resumed.out == "paid 1, paid 80\n"
    replayed = {line.split()[0] for line in resumed.err.splitlines() if line.endswith("(replayed)")}
    assert replayed == {"turn", "cell", 'bank.pay(amount="1",'}
    assert resumed.err.endswith("run w completed, 2 turns, 240 tokens\n")
    assert (ledger(), len(server.requests)) == (["paid 1", "paid 80"], 2)

    tree = cli("show", "w").out
    for part in (
        "turn 2 of openai/scripted",
        "100 tokens in, 20 out",
        "> first = self.pay(1)",
        "approved by",
    ):
        assert part in tree


def test_with_no_terminal_it_prints_a_command_that_works_and_waits(cli, ledger):
    run = cli.start(*PAYROLL, "--json")
    program, *approve = shlex.split(read_until(run.stderr, "To approve: ").partition(": ")[2])
    assert ledger() == ["paid 1"]
    cli.finish(cli.start(*approve, program=program))
    assert cli.finish(run).json["result"] == ["paid 1", "paid 80"]


@pytest.mark.slow
def test_a_failed_run_fails_again_without_running_and_keeps_its_id(cli):
    for said in ("run b failed\n", "run b failed earlier\nNothing ran this time."):
        ended = cli("run", "bank.py:Bank.broken", "--id", "b", "--json", status=1)
        assert (ended.json["status"], ended.json["error"]) == ("failed", "KeyError: 'no such account'")
        assert said in ended.err
    assert "Choose another id" in cli.json("run", "bank.py:Bank.noisy", "--id", "b", status=2)["error"]


def test_code_that_does_not_import_is_named_by_line_and_starts_no_run(cli, tmp_path):
    (tmp_path / "bad.py").write_text("x = 1\nimport no_such_module\n")
    ended = cli("run", "bad.py:Bad.go", "--json", status=2)
    assert "bad.py:2: ModuleNotFoundError" in ended.json["error"]
    assert ended.err == f"error: {ended.json['error']}\n"
    assert (ended.json["id"], ended.json["status"], cli.json("runs")) == (None, "failed", [])


def test_a_misspelt_model_starts_no_run(cli, ledger):
    assert "did you mean openai" in cli(*PAYROLL, "--model", "opnai/some", status=2).err
    assert ledger() == []


@pytest.mark.slow
def test_the_projects_model_options_reach_the_server_and_an_outage_can_be_resumed(cli, tmp_path):
    with ModelServer([Error(503), "return_result('done')"]) as server:
        options = f'base_url = "{server.url}/v1"\nmax_tokens = 77\nretry_config = {{max_retries = 0}}'
        (tmp_path / "ferrule.toml").write_text(f'model = "openai/first"\n[model_options]\n{options}')
        assert cli.json("run", "bank.py:Bank.work", "--id", "w", status=1)["status"] == "interrupted"
        assert cli.json("resume", "w", "--model", "openai/second")["result"] == "done"
    assert [request.json["model"] for request in server.requests] == ["first", "second"]
    assert 77 in server.requests[0].json.values()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_no_child_and_a_true_status(cli, tmp_path, ledger, number):
    (tmp_path / "spin.py").write_text(
        "from bank import Bank\nfrom ferrule import FakeLLMClient\n"
        "def make(): return Bank(FakeLLMClient(['self.pay(1)\\nwhile True: pass']))"
    )
    run = cli.start("run", "spin.py:make.work", "--json")
    read_until(run.stderr, "← bank.pay")
    children = psutil.Process(run.pid).children(recursive=True)
    assert children
    run.send_signal(number)
    assert cli.finish(run, status=128 + number).json["status"] == "interrupted"
    eventually(lambda: not any(map(_alive, children)))
    assert [each["status"] for each in cli.json("runs")] == ["interrupted"]


@pytest.mark.slow
def test_ctrl_c_during_an_effect_leaves_an_unknown_outcome_to_resolve(cli, tmp_path, ledger):
    (tmp_path / "hold").touch()
    run = cli.start("run", "bank.py:Bank.wire", "--id", "w", "--json")
    eventually(ledger)
    run.send_signal(signal.SIGINT)
    stopped = cli.finish(run, status=130).json
    (doubt,) = stopped["approvals"]
    assert (stopped["status"], doubt["kind"]) == ("waiting", "unknown")
    cli("resolve", doubt["id"], "--done", '"by hand"')
    assert (cli("resume", "w").out, ledger()) == ("by hand\n", ["wired"])


@pytest.mark.slow
def test_resume_all_lets_no_waiting_run_hold_up_another(cli, ledger):
    asked = {}
    for id, amount in (("a", 60), ("b", 70)):
        args = json.dumps({"amounts": [amount]})
        asked[id] = cli.json(*PAYROLL[:3], args, "--id", id, "--no-wait", status=3)["approvals"][0]["id"]
    cli("approve", asked["b"])
    resuming = cli.start("resume", "--all", "--json")
    read_until(resuming.stderr, "run b completed")
    assert [each["status"] for each in cli.json("resume", "--all", "--no-wait", status=3)] == ["waiting"]
    cli("approve", asked["a"])
    assert [each["result"] for each in cli.finish(resuming).json] == [["paid 60"], ["paid 70"]]
    assert ledger() == ["paid 70", "paid 60"]


@pytest.mark.slow
def test_resume_all_asks_inline_at_a_terminal(cli, ledger):
    cli(*PAYROLL, "--no-wait", status=3)
    child = cli.at_terminal("resume", "--all")
    child.expect_exact("Approve?")
    child.sendline("y")
    assert (exit_status(child), ledger()) == (0, ["paid 1", "paid 80"])


def _alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
