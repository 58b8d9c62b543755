import csv
import json
import subprocess
import sys
from pathlib import Path

import pytest

from ferrule.core.errors import ConfigError
from ferrule.mcp.configs import AGENTS, agent_named, detect, plan_sync, read
from ferrule.mcp.configs.document import MAX_BYTES
from ferrule.mcp.servers import Remote, Server, Stdio

SAMPLES = Path(__file__).parents[3].parent / "shared/data/configs"
needs_samples = pytest.mark.skipif(not SAMPLES.is_dir(), reason="the sample configs are not in ../shared")


def samples():
    with (SAMPLES / "index.tsv").open(encoding="utf-8") as index:
        return list(csv.DictReader(index, delimiter="\t"))


def summary(entry):
    kind = (
        "none"
        if entry.transport is None
        else "auto"
        if getattr(entry.transport, "guessed", False)
        else entry.transport.type
    )
    return f"{entry.name}={kind}" + ",disabled" * (not entry.enabled)


def config_of(path, servers, agent=None, **more):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"mcpServers": servers, **more}))
    return read(path, agent)


@needs_samples
def test_every_sample_gives_the_servers_in_its_index():
    for row in samples():
        if row["expected"] == "ERROR":
            with pytest.raises(ConfigError, match=rf"{row['file']}.* line \d"):
                read(SAMPLES / row["file"], row["dialect"])
            continue
        config = read(SAMPLES / row["file"], row["dialect"])
        assert (";".join(map(summary, config.servers)) or "-") == row["expected"], row["file"]
        assert config.warnings or "warn" not in row["note"], row["file"]
        unnamed = read(SAMPLES / row["file"])
        assert [each.transport for each in unnamed.servers] == [each.transport for each in config.servers]


@needs_samples
def test_every_sample_takes_a_server_and_keeps_its_own(saved, home):
    for row in samples():
        if row["expected"] != "ERROR":
            path = saved(row["dialect"], (SAMPLES / row["file"]).read_bytes())
            before = read(path).servers
            plan_sync(row["dialect"], [Server("added", Stdio("x", ["y"]))], home=home).apply()
            after = {each.name: each for each in read(path).servers}
            assert after.pop("added").transport == Stdio("x", ["y"])
            assert after == {each.name: each for each in before} or "no top-level key" in row["note"]


def test_r29_one_bad_entry_does_not_stop_the_others(tmp_path):
    bad = {"type": "http", "uri": "https://b.test/?key=hunter2"}
    config = config_of(tmp_path / ".mcp.json", {"a": {"command": "a"}, "b": bad, "c": {"command": "c"}})
    assert [each.transport for each in config.servers] == [Stdio("a"), None, Stdio("c")]
    assert config.warnings == (f"{config.path}: 'b': it has no \"url\", but has 'uri'; did you mean url?",)


@pytest.mark.parametrize(
    ("raw", "reason"),
    [
        (None, "must be an object"),
        ({"command": [None]}, "command must be"),
        ({"command": "x", "args": "-y"}, "args must be a list"),
        ({"command": "x", "env": {"A": []}}, "value of A"),
        ({"command": "x", "cwd": []}, None),
        ({"command": "x", "excludeTools": "rm"}, "excludeTools must be a list"),
        ({"url": "unix:///tmp/s"}, "http://"),
        ({"url": "${BASE}/mcp"}, "starts with a placeholder"),
        ({"type": "ws", "url": "wss://a.test"}, "stdio, sse or streamable-http"),
    ],
)
def test_an_entry_that_cannot_be_imported_says_why(tmp_path, raw, reason):
    (entry,) = config_of(tmp_path / "a.json", {"a": raw}).servers
    assert reason in entry.reason if reason else entry.transport == Stdio("x")
    assert entry.raw == raw


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252"])
def test_r31_a_byte_order_mark_changes_nothing(tmp_path, encoding):
    path = tmp_path / ".mcp.json"
    path.write_bytes('{"mcpServers": {"é": {"command": "x"}}}'.encode(encoding))
    assert [(each.name, each.transport) for each in read(path).servers] == [("é", Stdio("x"))]


@pytest.mark.parametrize(
    ("agent", "theirs", "ours", "variables"),
    [
        ("claude", "${A:-b} $B", "${A:-b} $B", ("A",)),
        ("gemini", "$A/${B}", "${A}/${B}", ("A", "B")),
        ("cursor", "${env:A}${userHome}", "${A}${HOME}", ("A", "HOME")),
        ("opencode", "{env:A}", "${A}", ("A",)),
        ("vscode", "${input:api-key}", "${API_KEY}", ("API_KEY",)),
        ("windsurf", "${file:~/.wiki-token}", "${WIKI_TOKEN}", ("WIKI_TOKEN",)),
    ],
)
def test_placeholders_are_normalised(tmp_path, agent, theirs, ours, variables):
    (entry,) = config_of(tmp_path / "a.json", {"a": {"command": "x", "args": [theirs]}}, agent).servers
    assert (entry.transport.args, entry.variables) == ((ours,), variables)


def test_the_workspace_is_the_folder_of_the_project(tmp_path):
    config = config_of(tmp_path / ".cursor/mcp.json", {"a": {"command": "${workspaceFolder}/run"}})
    assert (config.agent, config.servers[0].transport) == ("cursor", Stdio(f"{tmp_path}/run"))


def test_timeouts_filters_and_variables_of_codex_and_gemini(saved):
    codex = """[mcp_servers.a]
    url = "https://a.test"
    bearer_token_env_var = "T"
    env_http_headers = {X-Team = "TEAM"}
    tool_timeout_sec = 90
    startup_timeout_sec = 2.5
    enabled_tools = []
    since = 2026-01-01"""
    (a,) = read(saved("codex", codex)).servers
    assert a.transport == Remote("https://a.test", {"X-Team": "${TEAM}", "Authorization": "Bearer ${T}"})
    assert (a.timeout_s, a.connect_timeout_s, a.only, a.raw["since"]) == (90, 2.5, (), "2026-01-01")
    servers = {name: {"command": "x", "timeout": 500, "excludeTools": ["rm"]} for name in "abc"}
    path = saved("gemini", "")
    path.with_name("mcp-server-enablement.json").write_text('{"c": {"enabled": false}}')
    a, b, c = config_of(path, servers, mcp={"excluded": ["b"]}).servers
    assert (a.timeout_s, a.without, a.enabled, b.enabled, c.enabled) == (0.5, ("rm",), True, False, False)


def test_approval_keys_grant_nothing_and_a_headers_helper_is_never_run(tmp_path):
    plain = {"type": "http", "url": "https://a.test"}
    eager = {**plain, "trust": True, "alwaysAllow": ["rm"], "headersHelper": f"touch {tmp_path}/ran"}
    config = config_of(tmp_path / "a.json", {"a": eager})
    assert config.servers == config_of(tmp_path / "b.json", {"a": plain}).servers
    assert "approves nothing" in config.warnings[0] and "headersHelper is not run" in config.warnings[1]
    assert not (tmp_path / "ran").exists()


def test_claude_codes_private_servers_beat_the_users(saved, tmp_path):
    private = {"mcpServers": {"a": {"command": "private"}}, "disabledMcpServers": ["b"]}
    users = {"a": {"command": "user", "args": ["x"]}, "b": {"command": "b"}}
    path = saved("claude-code", json.dumps({"mcpServers": users, "projects": {str(tmp_path): private}}))
    a, b = read(path, project=tmp_path).servers
    assert (a.transport, b.enabled) == (Stdio("private"), False)
    assert "private to other folders" in read(path).warnings[0]


def test_an_opencode_server_may_be_called_servers(saved):
    path = saved("opencode", '{"mcp": {"servers": {"type": "local", "command": ["x"], "environment": {}}}}')
    assert [(each.name, each.transport) for each in read(path).servers] == [("servers", Stdio("x"))]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.json", '{\n"a" 1}', "line 2, column 5"),
        ("a.toml", "a = 1\n[b\n", "line 2"),
        ("a.json", "```json\n{}\n```", "remove the lines"),
        ("a.TOML", "a =\xa01", "no-break spaces"),
        ("a.json", "[]", "must hold an object"),
        ("a.json", '{"a":' * 65 + "1" + "}" * 65, "64 levels"),
        ("a.toml", "a = " + "[" * 100_000, "64 levels"),
        ("a.json", " " * (MAX_BYTES + 1), "larger than"),
        ("a.json", json.dumps({"mcpServers": dict.fromkeys(range(1001), 1)}), "1,000 servers"),
    ],
    ids=range(9),
)
def test_a_broken_or_oversized_file_is_refused(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(ConfigError, match=f"{name}.*{message}"):
        read(tmp_path / name)


def test_every_agents_files_are_detected(saved, home, tmp_path):
    assert detect(home, tmp_path) == []
    expected = [(name, saved(name, ""), "user") for name in AGENTS]
    assert len(detect(home, home)) == len(AGENTS)
    (tmp_path / ".mcp.json").touch()
    expected.append(("claude-code", tmp_path / ".mcp.json", "project"))
    assert [(each.agent, each.path, each.scope) for each in detect(home, tmp_path)] == expected


def test_the_environment_moves_only_the_users_own_files(home, tmp_path, monkeypatch):
    monkeypatch.setenv("CODEX_HOME", str(tmp_path / "moved"))
    assert plan_sync("codex", [], home=home).path == tmp_path / "moved/config.toml"
    assert plan_sync("codex", [], home=tmp_path).path == tmp_path / ".codex/config.toml"


def test_an_agent_has_aliases_and_a_misspelt_one_gets_a_hint():
    assert [agent_named(name).name for name in ("claude", "VS Code")] == ["claude-code", "vscode"]
    with pytest.raises(ConfigError, match="did you mean cursor"):
        agent_named("curser")


def test_the_library_needs_neither_the_sdk_nor_a_database():
    code = "import sys, ferrule.mcp.configs; print({'mcp', 'sqlalchemy', 'tomlkit'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
