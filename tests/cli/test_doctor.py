import os
from pathlib import Path

import pytest


def failures(cli):
    found = [each for each in cli.json("doctor", status=1) if each["status"] == "failed"]
    assert all(each["fix"] for each in found)
    return {each["name"]: each["detail"] for each in found}


def test_a_sound_machine_passes_and_no_key_is_shown(cli):
    cli.env = {"FERRULE_MODEL": "anthropic/some", "ANTHROPIC_API_KEY": "sk-not-for-show"}
    report = cli("doctor").out
    names = [line.split()[1] for line in report.splitlines() if line[0] != " "]
    assert " ".join(names) == "python home journal jail sandbox shell model search server project tools"
    assert "sk-not-for-show" not in report


def test_a_missing_key_and_broken_code_are_both_reported(cli, tmp_path):
    (tmp_path / "bank.py").write_text("def (")
    cli.env = {"FERRULE_MODEL": "openai/some"}
    found = failures(cli)
    assert set(found) == {"model", "tools"}
    assert "bank.py:1: SyntaxError" in found["tools"]


@pytest.mark.slow
def test_a_damaged_journal_and_a_broken_rule_are_both_reported(cli, tmp_path):
    cli("runs")
    (database,) = Path(os.environ["FERRULE_HOME"]).glob("*.db")
    database.write_bytes(b"not a database" * 1000)
    (tmp_path / "ferrule.toml").write_text('[[policy]]\nthen = "ask"\nwhen = "args.n >"\n')
    found = failures(cli)
    assert set(found) == {"journal", "project"}
    assert "ferrule.toml:3" in found["project"]


@pytest.mark.slow
def test_a_home_that_is_a_file_is_reported(cli, tmp_path):
    cli.env = {"FERRULE_HOME": str(tmp_path / "bank.py")}
    assert set(failures(cli)) == {"home"}


@pytest.mark.slow
def test_a_missing_embedder_and_a_server_with_no_front_are_reported(cli, tmp_path):
    (tmp_path / "ferrule.toml").write_text('[server]\nhost = "0.0.0.0"\n')
    cli.env = {"FERRULE_EMBEDDER": "./gone"}
    found = {each["name"]: each for each in cli.json("doctor", status=1)}
    assert found["search"]["detail"].endswith("gone holds no ONNX model")
    assert (found["server"]["status"], found["server"]["detail"]) == ("warning", "no front is on at 0.0.0.0")


@pytest.mark.slow
def test_a_rule_that_narrowly_misses_a_tool_is_reported(cli, tmp_path):
    globs = ["Bank.pay", "pay", "bank.payy", "Bank.*", "bank.pay", "bank.*", "github.*", "bank.notes"]
    rules = "".join(f'[[policy]]\ntool = "{each}"\nthen = "ask"\n' for each in globs)
    (tmp_path / "ferrule.toml").write_text(f'serve = ["bank.py:Bank"]\n{rules}')
    found = [each for each in cli.json("doctor") if each["name"] == "policy"]
    assert [each["detail"].split()[1] for each in found] == ["1", "2", "3", "4"]
    assert all("meant for bank.pay," in each["fix"] for each in found[:3])
