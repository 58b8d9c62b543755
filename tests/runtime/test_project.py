import codecs
from dataclasses import replace

import pytest

from ferrule import ConfigError, RetryConfig
from ferrule.runtime.project import find_project, load_project
from ferrule.runtime.project_file import MAX_SETTINGS_BYTES

SETTINGS = """\
model = "openai/small"
serve = ["support.py:Support"]
approval_expires = "12h"

[model_options]
native_tools = false
retry_config = { max_retries = 9 }

[limits]
turns = 40

[[policy]]
tool = "support.refund"
then = "deny"
reason = "trop élevé"
"""


def load(folder, content):
    (folder / "ferrule.toml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_project(folder)


@pytest.mark.parametrize(
    "saved",
    [
        SETTINGS.encode(),
        codecs.BOM_UTF8 + SETTINGS.encode(),
        SETTINGS.replace("\n", "\r\n").encode("cp1252"),
        SETTINGS.encode("utf-16"),
    ],
    ids=["plain", "bom", "windows", "utf-16"],
)
def test_settings_read_the_same_however_they_were_saved(tmp_path, saved):
    project = load(tmp_path, saved)
    assert (project.model, project.serve) == ("openai/small", ["support.py:Support"])
    assert (project.approval_expires_s, project.limits.turns) == (43200, 40)
    assert project.model_options == {"native_tools": False, "retry_config": RetryConfig(max_retries=9)}
    assert [rule.reason for rule in project.rules] == ["trop élevé"]


@pytest.mark.parametrize(
    ("content", "line", "message"),
    [
        ("\nmodel = \u201copenai/x\u201d", 2, "straight quotes"),
        ('model =\u00a0"openai/x"', 1, "special space"),
        ("```toml\nserve = []\n```", 1, "Markdown fence"),
        ('serve = [\n"a.py:A",\n', 2, "Invalid"),
        ('\nmodel = "gpt-5"', 2, "not a model name"),
        ('\n\nserve = ["support.py"]', 3, "serve must be a list"),
        ('approval_expires = "soon"', 1, "length of time"),
        (f"[server]\ngrace_s = {10**400}", 2, "a number of seconds"),
        ('approval_expires = "36526d"', 1, "at most 100 years"),
        ("[limits]\nturns = 5\ntokns = 5", 3, "did you mean tokens"),
        ("[limits]\nturns = 5\ntokens = 0", 3, "above 0"),
        ('[policy]\nthen = "ask"', 1, "double brackets"),
        ('[[policy]]\nthen = "ask"\n[[policy]]\ntool = "a"\nthen = "never"', 5, "policy rule 2"),
        ('[[policy]]\nthen = "ask"\nwhen = "amount > 5"', 3, "did you mean args.amount"),
        ('[[policy]]\nthen = "ask"\nmodel = "openai/x"', 3, "must come before"),
        ('[model_options]\ntemperature = 1\nmax_tokens = "9"', 3, "no quotes"),
        ('[model_options]\nnative_tools = "false"', 2, "true or false"),
        ("[model_options]\nmax_tokns = 9", 2, "did you mean max_tokens"),
        ('[model_options]\nbase_url = "localhost"', 2, "must be an address"),
        ("[model_options]\nretry_config = { tries = 1 }", 2, "max_retries"),
        ('[model_options]\nserve = ["a.py:A"]', 2, "must come before"),
        ('[model_options]\napi_key = "sk-private"', 2, "keep keys out"),
        ('\n[prices."openai/x"]\ninput = 1', 2, "input and output"),
    ],
)
def test_a_mistake_is_named_by_file_and_line(tmp_path, content, line, message):
    with pytest.raises(ConfigError, match=message) as caught:
        load(tmp_path, content)
    assert str(caught.value).startswith(f"{tmp_path / 'ferrule.toml'}:{line}: ")
    assert "sk-private" not in str(caught.value)


def test_a_huge_or_deep_file_is_refused(tmp_path):
    with pytest.raises(ConfigError, match="larger than"):
        load(tmp_path, "#" * (MAX_SETTINGS_BYTES + 1))
    with pytest.raises(ConfigError, match="too deeply"):
        load(tmp_path, "serve = " + "[" * 10_000)


def test_options_do_not_follow_a_change_of_provider(tmp_path):
    project = load(tmp_path, SETTINGS)
    assert project.options_for("openai/large") == project.model_options
    assert project.options_for("anthropic/large") == {}
    assert replace(project, model=None).options_for("anthropic/large") == project.model_options


def test_the_project_is_the_nearest_folder_with_settings(tmp_path, monkeypatch):
    load(tmp_path, SETTINGS)
    (inner := tmp_path / "a" / "b").mkdir(parents=True)
    monkeypatch.chdir(inner)
    assert find_project().root == find_project(inner).root == tmp_path
    load(inner, "")
    assert find_project().root == inner
    monkeypatch.setenv("FERRULE_PROJECT", str(tmp_path))
    assert find_project().root == tmp_path
    with pytest.raises(ConfigError, match="does not exist"):
        find_project(tmp_path / "gone")
