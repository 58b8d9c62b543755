import subprocess
import sys

import pytest

import ferrule
from ferrule.cli.app import _command
from ferrule.cli.help import SECTIONS


def test_the_module_is_the_command_and_knows_its_version(cli):
    started = cli.start("-m", "ferrule", "--version", program=sys.executable)
    assert cli.finish(started).out == f"ferrule {ferrule.__version__}\n"


def test_every_command_takes_a_project_and_json():
    def lacking(command):
        if not {"-C", "--json"} <= {name for parameter in command.params for name in parameter.opts}:
            yield command.name
        for inner in getattr(command, "commands", {}).values():
            yield from lacking(inner)

    assert {"run", "call", "approve"} <= set(_command().commands)
    assert list(lacking(_command())) == []


def test_the_help_places_every_command_once_and_cuts_no_line(capsys):
    def pages(command, *words):
        assert all(each.help for each in command.params if each.param_type_name == "option"), words
        yield words
        for name, inner in getattr(command, "commands", {}).items():
            yield from pages(inner, *words, name)

    root = _command()
    assert sorted(name for names in SECTIONS.values() for name in names) == sorted(root.commands)
    for words in pages(root):
        root.main([*words, "--help"], prog_name="ferrule", standalone_mode=False)
        usage, _, rest = capsys.readouterr().out.partition("\n\n")
        assert usage.startswith("Usage: ferrule") and "{" not in usage
        assert not any(line.endswith("...") for line in rest.splitlines()), words


def test_a_group_without_a_command_names_its_commands(cli):
    assert "ferrule token needs a command: create, list, revoke" in cli("token", status=2).err


@pytest.mark.slow
@pytest.mark.parametrize("line", ["backup a.tar", "restore a.tar --replace", "key rotate", "worker"])
def test_what_covers_every_tenant_refuses_to_be_given_one(cli, line):
    assert "takes no --tenant" in cli("--tenant", "acme", *line.split(), status=2).err


@pytest.mark.slow
@pytest.mark.sqlite
def test_no_key_is_rotated_in_a_mistyped_home(cli, tmp_path):
    cli.env = {"FERRULE_HOME": str(tmp_path / "mistyped")}
    assert "has no journal" in cli("key", "rotate", status=2).err
    assert not (tmp_path / "mistyped").exists()


def test_the_shared_options_go_before_or_after_the_name(cli, tmp_path, tmp_path_factory):
    cli.folder = tmp_path_factory.mktemp("elsewhere")
    before, after = cli("--json", "-C", tmp_path, "tools").json, cli("tools", "-C", tmp_path, "--json").json
    assert before == after
    assert before[0]["name"] == "bank.pay"


@pytest.mark.parametrize("line", [["frobnicate"], ["show"], ["runs", "--limit", "many"], []])
def test_bad_usage_is_one_document_and_status_2(cli, line):
    assert cli.json(*line, status=2)["error"]


def test_help_loads_no_heavy_library():
    code = "import sys, ferrule.cli.app as a; a.execute(['--help']); print(*sys.modules, file=sys.stderr)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr.split()
    assert "typer" in loaded
    assert not {"pydantic", "sqlalchemy", "rich", "ferrule.runtime"} & set(loaded)


def test_a_reader_that_goes_away_causes_no_traceback(cli):
    listing = cli.start("tools")
    listing.stdout.close()
    assert listing.stderr.read() == ""


def test_a_broken_project_is_named_by_file_and_line(cli, tmp_path):
    (tmp_path / "ferrule.toml").write_text('serve = []\nmodle = "openai/x"\n')
    assert cli("tools", status=2).err.endswith("ferrule.toml:2: unknown setting modle; did you mean model?\n")


def test_the_chosen_folder_is_where_relative_paths_start(cli, tmp_path, tmp_path_factory):
    (tmp_path / "reader.py").write_text("def read(name: str) -> str:\n    return open(name).read()\n")
    (tmp_path / "args.json").write_text('{"name": "note.txt"}')
    (tmp_path / "note.txt").write_text("here")
    cli.folder = tmp_path_factory.mktemp("elsewhere")
    assert cli.json("run", "reader.py:read", "--args", "@args.json", "-C", tmp_path)["result"] == "here"
    assert "does not exist" in cli.json("-C", "missing", "runs", status=2)["error"]
