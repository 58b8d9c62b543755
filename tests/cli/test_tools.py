import json

import pytest

from tests.support.commands import exit_status


def test_tools_are_listed_and_searched(cli):
    assert "bank.pay(amount, memo)" in cli("tools").out
    best = cli.json("tools", "send", "money")[0]
    assert (best["name"], best["effect"], best["input_schema"]["required"]) == (
        "bank.pay",
        "once",
        ["amount"],
    )


@pytest.mark.slow
def test_a_decimal_keeps_its_digits_and_a_key_makes_one_call(cli, ledger):
    call = ("call", "bank.pay", "--idempotency-key", "k", "--args")
    for _ in range(2):
        answer = cli.json(*call, '{"amount": 1.1000000000000000000010}')
        assert (answer["success"], answer["data"], answer["error"]) == (True, ledger()[0], None)
    assert "other arguments" in cli.json(*call, '{"amount": 2}', status=2)["error"]
    assert ledger() == ["paid 1.1000000000000000000010"]


def test_arguments_come_from_stdin_and_a_secret_is_masked(cli):
    given = '{"value": [2.50], "rate": 1e3, "key": "open-sesame"}'
    ended = cli("call", "bank.echo", "--args", "-", "--json", stdin=given)
    assert (ended.json["data"]["value"], ended.json["data"]["rate"]) == ([2.5], 1000)
    assert "open-sesame" not in ended.out + ended.err


@pytest.mark.parametrize(
    ("name", "args", "message"),
    [
        ("bank.pay", '{"amount": "eighty"}', 'bank.pay: amount must be a number, got "eighty"'),
        ("bank.pay", '{"amount": 1, "meno": ""}', "did you mean memo?"),
        ("bank.pya", "{}", "did you mean bank.pay?"),
    ],
)
def test_bad_input_is_one_message_and_runs_nothing(cli, ledger, name, args, message):
    ended = cli("call", name, "--args", args, "--json", status=2)
    assert message in ended.json["error"]
    assert ended.err == f"error: {ended.json['error']}\n"
    assert ledger() == []


def test_under_json_whatever_user_code_prints_goes_to_stderr(cli):
    ended = cli("call", "bank.noisy", "--json")
    assert ended.json["data"] == "quiet"
    assert ended.err.splitlines() == ["from print", "from the descriptor", "from a child"]


def test_a_tools_exception_shows_only_the_users_frames(cli):
    ended = cli("call", "bank.broken", "--json", status=1)
    assert (ended.json["success"], ended.json["error"]) == (False, "KeyError: 'no such account'")
    (frame,) = [line for line in ended.err.splitlines() if line.startswith("  File")]
    assert frame.endswith("in broken")


@pytest.mark.parametrize(
    ("name", "args", "data"),
    [
        ("bank.pay", {"amount": 80}, "paid 80"),
        ("bank.balance", {}, 7),
        ("bank.payroll", {"amounts": [1, 80]}, ["paid 1", "paid 80"]),
    ],
)
def test_repeating_a_call_picks_up_the_decision(cli, ledger, name, args, data):
    call = ("call", name, "--args", json.dumps(args))
    waiting = cli.json(*call, status=3)
    assert not waiting["success"]
    assert "paid 80" not in ledger()
    cli("approve", waiting["approvals"][0]["id"])
    assert cli.json(*call)["data"] == data
    assert len(ledger()) == len(set(ledger()))


def test_a_call_asks_inline_at_a_terminal(cli, ledger):
    child = cli.at_terminal("call", "bank.pay", "--args", '{"amount": 80}')
    child.expect_exact("Approve?")
    child.sendline("y")
    assert (exit_status(child), ledger()) == (0, ["paid 80"])


@pytest.mark.parametrize("given", [["amount=5"], ["--amount", "5"]])
def test_arguments_that_are_given_another_way_are_pointed_to_args(cli, given):
    assert "as in --args '{" in cli("call", "bank.pay", *given, status=2).err


def test_the_listing_shows_where_a_rule_of_the_project_asks(cli, tmp_path):
    rule = '[[policy]]\ntool = "bank.[pw]*"\nthen = "ask"\n'
    (tmp_path / "ferrule.toml").write_text(f'serve = ["bank.py:Bank"]\n{rule}')
    rows = {line.partition("(")[0]: line for line in cli("tools").out.splitlines()}
    assert "args.amount > 50, or by policy" in rows["bank.pay"]
    assert "by policy" in rows["bank.wire"] and "by policy" not in rows["bank.echo"]
