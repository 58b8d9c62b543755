import json
import os
import sys
import tomllib
from pathlib import Path

import pytest

from ferrule import Conflict, NotFound
from ferrule.mcp import configs
from ferrule.mcp.configs.agents import user_file
from ferrule.mcp.servers import Stdio

SECRET = "sk-live-0123456789abcdef"
CODEX = f"""\
model = "gpt-5"  # mine

# the tracker
[mcp_servers.tracker]
command = "tracker"
args = ["--key", "{SECRET}"]
env_vars = ["TRACKER_TOKEN"]

[mcp_servers.idle]
command = "idle"
enabled = false

[profiles.fast]
model = "small"
"""


def save(name, text):
    (path := Path.home() / name).parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


async def sync(stored, agent, how="gateway"):
    plan = await stored("plan_sync", agent=agent, how=how)
    return await stored("sync", agent=agent, how=how, digest=plan.digest)


async def states(stored):
    return {each.name: (each.state, each.variables) for each in await stored("list")}


@pytest.mark.sqlite
async def test_one_entry_that_starts_ferrule_replaces_the_imported_ones(stored, runtime):
    path = save(".codex/config.toml", CODEX)
    await stored("import")
    done = await sync(stored, "codex")
    (entry,) = configs.read(path).servers
    assert os.path.isabs(entry.transport.command) and os.access(entry.transport.command, os.X_OK)
    assert entry.transport.args[-4:] == ("-C", str(runtime.project.root), "serve", "--stdio")
    assert entry.transport.env == {"FERRULE_HOME": str(runtime.home), "TRACKER_TOKEN": "${TRACKER_TOKEN}"}
    assert await states(stored) == {"idle": ("off", {}), "tracker": ("everywhere", {"TRACKER_TOKEN": True})}
    assert done.settings == ("In ferrule, tracker will be everywhere, and is given TRACKER_TOKEN.",)
    assert "# mine" in path.read_text() and "[profiles.fast]" in path.read_text()
    assert SECRET not in done.diff and "-[mcp_servers.tracker]" in done.diff
    assert not any(SECRET.encode() in each.read_bytes() for each in runtime.home.rglob("*") if each.is_file())
    assert not (await stored("plan_sync", agent="codex", how="gateway")).changed


@pytest.mark.parametrize(
    "data", [CODEX.encode(), b"\xef\xbb\xbf" + CODEX.replace("\n", "\r\n").encode(), CODEX.encode("utf-16")]
)
async def test_undoing_gives_back_the_bytes_and_the_settings(stored, data):
    path = save(".codex/config.toml", data)
    await stored("import")
    before = await states(stored)
    await sync(stored, "codex")
    assert SECRET not in (await sync(stored, "codex", "undo")).diff
    assert (path.read_bytes(), await states(stored)) == (data, before)
    with pytest.raises(NotFound, match="nothing to undo"):
        await sync(stored, "codex", "undo")


@pytest.mark.parametrize("agent", configs.AGENTS)
async def test_every_agent_gets_the_gateway_and_has_it_taken_back(stored, agent):
    configs.plan_sync(agent, [configs.Entry("own", Stdio("own"))], home=Path.home()).apply()
    path = user_file(configs.AGENTS[agent], Path.home())
    before = path.read_bytes()
    await stored("import")
    await sync(stored, agent)
    assert [each.name for each in configs.read(path, agent).servers] == ["ferrule"]
    await sync(stored, agent, "undo")
    assert path.read_bytes() == before


async def test_undoing_keeps_what_the_agent_has_written_since(stored, tmp_path):
    private = {str(tmp_path): {"mcpServers": {"here": {"command": "here"}}}}
    original = {"starts": 1, "mcpServers": {"a": {"command": "a", "note": "x"}}, "projects": private}
    path = save(".claude.json", json.dumps(original))
    await stored("import")
    assert (await sync(stored, "claude")).servers == ("a", "here")
    now = json.loads(path.read_text())
    now["starts"], now["mcpServers"]["b"] = 2, {"command": "b"}
    path.write_text(json.dumps(now))
    await stored("import")
    assert (await sync(stored, "claude")).servers == ("b",)
    await sync(stored, "claude", "undo")
    original["starts"], original["mcpServers"]["b"] = 2, {"command": "b"}
    assert json.loads(path.read_text()) == original


async def test_a_file_that_was_made_for_the_gateway_goes_again(stored):
    await sync(stored, "cursor")
    assert (path := Path.home() / ".cursor/mcp.json").exists()
    await sync(stored, "cursor", "undo")
    assert not path.exists()


async def test_what_ferrule_does_not_have_stays_and_is_named(stored, tmp_path):
    entries = {"new": {"command": "new"}, "other": {"command": "theirs"}, "ferrule": {"command": "unrelated"}}
    path = save(".claude.json", json.dumps({"mcpServers": entries}))
    (tmp_path / ".mcp.json").write_text('{"mcpServers": {"team": {"command": "team"}}}')
    await stored("add", "other", command="ours")
    done = await sync(stored, "claude")
    assert [each.name for each in configs.read(path).servers] == [*entries, "ferrule-2"]
    assert len(done.notes) == 4 and all("round the gate" in note for note in done.notes)


async def test_a_server_stays_everywhere_while_any_agent_needs_it(stored):
    for name in (".claude.json", ".cursor/mcp.json"):
        save(name, '{"mcpServers": {"a": {"command": "a"}}}')
    await stored("import")
    for agent, how in [("claude", "gateway"), ("cursor", "gateway"), ("claude", "undo")]:
        await sync(stored, agent, how)
        assert (await stored("show", "a")).state == "everywhere"
    await sync(stored, "cursor", "undo")
    assert (await stored("show", "a")).state == "available"


async def test_the_gateway_is_never_imported_as_a_server(stored):
    await sync(stored, "codex")
    (found,) = (await stored("import")).servers
    assert (found.status, await stored("list")) == ("skipped", [])


async def test_nothing_changes_if_the_file_has_since_the_diff(stored):
    path = save(".codex/config.toml", CODEX)
    await stored("import")
    plan = await stored("plan_sync", agent="codex", how="gateway")
    path.write_text(CODEX + "# more\n")
    with pytest.raises(Conflict, match="changed"):
        await stored("sync", agent="codex", how="gateway", digest=plan.digest)
    assert (await stored("show", "tracker")).state == "available"
    with pytest.raises(NotFound):
        await sync(stored, "codex", "undo")


@pytest.mark.slow
async def test_the_agent_keeps_its_tools_through_the_entry(stored, mocks):
    from mcp import Client, StdioServerParameters

    entry = {"command": sys.executable, "args": mocks.args()}
    path = save(".claude.json", json.dumps({"mcpServers": {"mock": entry}}))
    await stored("import")
    await sync(stored, "claude")
    written = json.loads(path.read_text())["mcpServers"]["ferrule"]
    async with Client(StdioServerParameters(**written, cwd=Path.home())) as client:
        (echo,) = [each.name for each in (await client.list_tools()).tools if each.name.endswith("_echo")]
        assert "hello" in (await client.call_tool(echo, {"text": "hello"})).content[0].text


@pytest.mark.parametrize(
    ("top", "grace"), [("", 0), ('model = "a"\n\n', 0), ("mcp_optional_startup_grace_ms = 9000\n", 9000)]
)
async def test_codex_waits_for_the_gateways_tools_unless_its_user_has_chosen(stored, top, grace):
    table = '# for speed\n[profiles.fast]\nmodel = "small"\n'
    path = save(".codex/config.toml", top + table)
    await sync(stored, "codex")
    assert tomllib.loads(path.read_text())["mcp_optional_startup_grace_ms"] == grace
    assert table in path.read_text()
    path.write_text(path.read_text().replace("small", "tiny"))
    await sync(stored, "codex", "undo")
    assert path.read_text() == top + table.replace("small", "tiny")
