def test_new_rules_are_tried_on_recorded_calls_and_nothing_runs(cli, ledger):
    cli("run", "bank.py:Bank.payroll", "--args", '{"amounts": [5, 30]}', "--id", "r")
    with (cli.folder / "ferrule.toml").open("a") as settings:
        settings.write('[[policy]]\ntool = "bank.pay"\nwhen = "args.amount > 20"\nthen = "deny"\n')
    shown = cli("policy", "test").out
    assert "The verdict changes for 1 of 3 recorded calls." in shown
    assert 'allow -> deny  bank.pay(amount="30", memo="")' in shown
    assert cli.json("policy", "test", "r", "--since", "1h")["now"] == {"allow": 2, "ask": 0, "deny": 1}
    assert ledger() == ["paid 5", "paid 30"]
