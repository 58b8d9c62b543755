import json
import tomllib

import pytest

from ferrule.core.errors import ConfigError, Conflict
from ferrule.mcp.configs import AGENTS, Entry, plan_sync, read
from ferrule.mcp.servers import Remote, Server, Stdio

NOTES = Server("notes", Stdio("notes-mcp", ["--stdio"], {"REGION": "eu"}))
WIKI = Server("wiki", Remote("https://wiki.test/mcp", {"X-Team": "blue"}))
CODEX = """model = "small"

# the first server
[mcp_servers.first]
command = "run"   # beside
surprise = true
startup_timeout_sec = 20

[mcp_servers.first.env]
KEY = 'value' # why

# about profiles
[profiles.fast]
model = "tiny"
"""
ZED = """// Editor settings
{
    "home": "https://a.test//b", /* keep */
    "context_servers": {
        "first": {"command": "run", "args": [],}, // beside
    },
}
"""


@pytest.fixture
def sync(home):
    def run(agent, *servers, remove=()):
        plan = plan_sync(agent, servers, remove=remove, home=home)
        plan.apply()
        assert not plan_sync(agent, servers, remove=remove, home=home).changed
        return plan

    return run


def only_adds(plan):
    return {line[0] for line in plan.diff.splitlines()[2:]} == {"@", " ", "+"}


@pytest.mark.parametrize("agent", AGENTS)
def test_a_missing_file_is_created_and_reads_back(sync, agent):
    plan = sync(agent, NOTES, WIKI)
    config = read(plan.path)
    assert (config.agent, config.warnings, config.servers[0].transport) == (agent, (), NOTES.transport)
    if agent == "claude-desktop":
        assert config.servers[1].transport.args[1:3] == ("mcp-remote", WIKI.transport.url)
    else:
        assert config.servers[1].transport == WIKI.transport
    (tomllib if plan.path.suffix == ".toml" else json).loads(plan.after.decode("ascii"))  # R31: no mark
    assert plan.path.stat().st_mode & 0o777 == 0o600
    assert list(plan.path.parent.iterdir()) == [plan.path]


@pytest.mark.parametrize("agent", AGENTS)
def test_a_server_can_change_its_transport_and_be_removed(sync, agent):
    sync(agent, Server("notes", WIKI.transport), WIKI)
    path = sync(agent, NOTES, remove=["wiki", "absent"]).path
    assert [each.transport for each in read(path).servers] == [NOTES.transport]
    assert "wiki.test" not in path.read_text()


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_r26_neighbours_are_not_rewritten(sync, saved, newline):
    path = saved("codex", CODEX.replace("\n", newline))
    plan = sync("codex", NOTES)
    added = '\n[mcp_servers.notes]\ncommand = "notes-mcp"\nargs = ["--stdio"]\nenv = {REGION = "eu"}\n'
    assert only_adds(plan) and path.read_bytes().decode() == (CODEX + added).replace("\n", newline)
    assert sync("codex", remove=["notes"]).after == plan.before


def test_a_changed_toml_entry_keeps_its_comments_and_unknown_keys(sync, saved):
    path = saved("codex", CODEX)
    sync("codex", Server("first", Stdio("walk", env={"KEY": "other"})))
    assert path.read_text() == CODEX.replace('"run"', '"walk"').replace("'value'", "'other'")
    sync("codex", awkward := Server("first", Stdio("walk", env={"KEY": "it's\n\x1b\\", "NEW": "1"})))
    assert read(path).servers[0].transport == awkward.transport
    sync("codex", remove=["first"])
    assert path.read_text().endswith('\n# about profiles\n[profiles.fast]\nmodel = "tiny"\n')


@pytest.mark.parametrize(
    "text",
    [
        'mcp_servers = {a = {command = "x"}}\n',
        "mcp_servers = {}",
        'mcp_servers.a.command = "x"\nmodel = "m"\n',
        '[mcp_servers]\na = {command = "x"}\n',
        '[mcp_servers.a]\ncommand = "x"\n[[other]]\nb = """\n[c]\n"""\n[mcp_servers.a.env]\nK = "v"',
    ],
)
def test_every_layout_of_toml_can_be_edited(sync, saved, text):
    path = saved("codex", text)
    sync("codex", Server("a", NOTES.transport), WIKI)
    assert [each.transport for each in read(path).servers] == [NOTES.transport, WIKI.transport]
    sync("codex", remove=["a"])
    assert [each.name for each in read(path).servers] == ["wiki"]


@pytest.mark.parametrize("agent", AGENTS)
def test_r27_a_placeholder_is_never_resolved(sync, tmp_path, monkeypatch, agent):
    monkeypatch.setenv("DEMO_TOKEN", "marker-123")
    entry = {"type": "http", "url": "https://a.test", "headers": {"Authorization": "Bearer ${DEMO_TOKEN}"}}
    (tmp_path / ".mcp.json").write_text(json.dumps({"mcpServers": {"a": entry}}))
    plan = sync(agent, *read(tmp_path / ".mcp.json").servers)
    assert "marker-123" not in plan.path.read_text() + plan.diff + str(plan.notes)
    expected = {
        **dict.fromkeys(["vscode", "cursor", "windsurf"], "Bearer ${env:DEMO_TOKEN}"),
        "opencode": "Bearer {env:DEMO_TOKEN}",
        "codex": 'bearer_token_env_var = "DEMO_TOKEN"',
    }.get(agent, "Bearer ${DEMO_TOKEN}")
    assert expected in plan.path.read_text() and expected in plan.diff
    assert ("has no placeholder" in str(plan.notes)) == (agent in ("claude-desktop", "zed", "nomi"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_r28_settings_keep_their_comments(sync, saved, encoding, newline):
    path = saved("zed", ZED.replace("\n", newline).encode(encoding))
    assert only_adds(sync("zed", Server("b", Remote("https://b.test"))))
    expected = ZED.replace(
        "beside\n", 'beside\n        "b": {\n            "url": "https://b.test"\n        },\n'
    )
    assert path.read_bytes() == expected.replace("\n", newline).encode(encoding)


def test_r28_a_broken_file_is_left_as_it_was(sync, saved):
    path = saved("zed", broken := ZED.removesuffix("}\n"))
    with pytest.raises(ConfigError, match=r"settings\.json is not valid JSON: it ends at line 6"):
        sync("zed", NOTES)
    assert path.read_text() == broken and list(path.parent.iterdir()) == [path]


def test_r32_awkward_names_in_toml(sync):
    plan = sync("codex", Server("@team/notes.v2", Stdio(r"C:\tools\run.exe")), Server("Sales DB", Stdio("x")))
    expected = {"@team/notes.v2": {"command": r"C:\tools\run.exe"}, "Sales DB": {"command": "x"}}
    assert tomllib.loads(plan.path.read_text()) == {"mcp_servers": expected}


@pytest.mark.parametrize(
    ("agent", "text"),
    [
        (
            "vscode",
            '{"servers": {"a": {"command": "${workspaceFolder}/x", "env": {"K": "${input:k}", "N": 1}}}}',
        ),
        ("gemini", '{"mcpServers": {"a": {"httpUrl": "https://a.test/$P", "timeout": 5000, "trust": true}}}'),
        ("windsurf", '{"mcpServers": {"a": {"url": "https://a.test", "headers": {"K": "${file:~/k}"}}}}'),
        ("zed", '{"context_servers": {"a": {"command": {"path": "x", "env": null}}}}'),
        ("opencode", '{"mcp": {"servers": {"a": {"type": "local", "command": ["x", "{env:A}"]}}}}'),
        ("codex", CODEX),
    ],
)
def test_syncing_back_what_was_read_changes_nothing(sync, saved, agent, text):
    assert not sync(agent, *read(saved(agent, text)).servers).changed


def test_what_an_agent_cannot_express_is_noted(sync, saved):
    local = Entry("a", Stdio("x", env={"K": "${K:-1}"}, cwd="/srv"), without=("rm",))
    assert len(sync("cursor", local).notes) == 3
    plan = sync("codex", local, Server("old", Remote("https://a.test", type="sse")))
    assert "old: left out, since Codex does not speak SSE" in plan.notes
    entry = {"command": "x", "env_vars": ["K"], "cwd": "/srv", "disabled_tools": ["rm"]}
    assert tomllib.loads(plan.path.read_text()) == {"mcp_servers": {"a": entry}}
    saved("windsurf", '{"mcpServers": {"notes": {"command": "x", "disabled": true}}}')
    assert sync("windsurf", NOTES).notes == ("notes: it stays switched off in Windsurf",)


def test_a_link_and_a_mode_are_kept_and_each_sync_leaves_a_backup(saved, home):
    link, target = saved("cursor", "{}"), home / "dotfile.json"
    link.rename(target)
    link.symlink_to(target)
    target.chmod(0o640)
    first = plan_sync("cursor", [NOTES], home=home).apply()
    second = plan_sync("cursor", [WIKI], home=home).apply()
    assert (first.read_text(), len(read(second).servers), len(read(target).servers)) == ("{}", 1, 2)
    assert link.is_symlink() and (target.stat().st_mode & 0o777, first.stat().st_mode & 0o777) == (
        0o640,
        0o600,
    )


@pytest.mark.parametrize("existed", [True, False])
def test_a_file_that_changed_after_planning_is_not_overwritten(saved, home, existed):
    if existed:
        saved("cursor", "{}")
    plan = plan_sync("cursor", [NOTES], home=home)
    path = saved("cursor", '{"theirs": 1}')
    with pytest.raises(Conflict, match="has changed"):
        plan.apply()
    assert path.read_text() == '{"theirs": 1}' and list(path.parent.iterdir()) == [path]


def test_a_list_in_place_of_the_servers_is_not_overwritten(sync, saved):
    saved("cursor", '{"mcpServers": [{"name": "a"}]}')
    with pytest.raises(ConfigError, match="must map names"):
        sync("cursor", NOTES)


def test_tables_that_are_out_of_order_stay_so(sync, saved):
    text = '[[s.c]]\na = 1\n\n[mcp_servers.a]\ncommand = "x"\n\n# next\n[[s.c]]\na = 2\n'
    path = saved("codex", text)
    sync("codex", Server("a", Stdio("x", ["y"])))
    assert path.read_text() == text.replace('"x"\n', '"x"\nargs = ["y"]\n')
