import json
import re
import sys
from datetime import timedelta

import pytest

from ferrule import ConfigError, MCPManager
from ferrule.core import extras
from ferrule.mcp.entries import read_entries, transport_of
from ferrule.mcp.servers import Remote, Stdio


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path / ".mcp.json"


async def test_arguments_beat_servers_which_beats_the_file(mocks, file):
    def entry(source):
        return {"command": sys.executable, "args": mocks.args(), "env": {"FROM": source, "PORT": 80}}

    async def env(**more):
        with MCPManager.create_from_server("mock", tool_call_timeout=timedelta(minutes=1), **more) as server:
            found = (await server.process())["env"]
            return found["FROM"], found["PORT"]

    file.write_text(json.dumps({"mcpServers": {"mock": entry("file")}}))
    assert await env() == ("file", "80")
    assert await env(servers={"mock": entry("servers")}) == ("servers", "80")
    assert await env(servers={"mock": entry("servers")}, env={"FROM": "argument"}) == ("argument", "80")


async def test_a_placeholder_stays_literal_with_a_warning(mocks, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "hunter2")
    with pytest.warns(UserWarning, match=r"\$\{SHOP_TOKEN\} is not expanded"):
        server = await mocks.connect(env={"VALUE": "${SHOP_TOKEN}"})
    assert (await server.process())["env"]["VALUE"] == "${SHOP_TOKEN}"


async def test_headers_are_sent(mocks):
    await mocks.connect(over="http", headers={"X-Team": "blue"})
    assert mocks.sent("tools/list")[0]["headers"]["X-Team"] == "blue"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_reads_as_people_save_it_and_listing_starts_nothing(file, encoding):
    text = """// ours\r
    {"servers": {/* VS Code's */ "a": {"command": "touch", "args": ["started", "//x,]", "/*é*/",],},},\r
     "mcpServers": {"b": {"type": "http", "url": "https://b.test/mcp"}}}"""
    file.write_bytes(text.encode(encoding))
    assert MCPManager.list_servers() == ["a", "b"]
    assert read_entries(None)["a"]["args"] == ["started", "//x,]", "/*é*/"]
    assert not file.with_name("started").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('/* a\nb */ {"mcpServers": {"a" {}}}', r"\.mcp\.json is not valid JSON: .* line 2, column 26"),
        ("[]", "must hold"),
        ('{"a": {"command": "x"}}', "must hold"),
        ('{"mcpServers": [1]}', "must map names"),
        ("[" * 100_000, "nested too deeply"),
        ('{"mcpServers": {"a": "x"}}', "a: its entry must be an object"),
        ('{"mcpServers": {"a": {}}}', 'a: it has no "command" and no "url"'),
        ('{"mcpServers": {"a": {"command": "x", "args": "-y"}}}', "args must be a list"),
        ('{"mcpServers": {"a": {"type": "ws", "url": "x"}}}', "stdio, sse or streamable-http"),
        ('{"mcpServers": {"aa": {}}}', "no MCP server a in .*did you mean aa"),
    ],
    ids=range(10),
)
def test_a_broken_file_is_reported(file, text, message):
    file.write_text(text)
    with pytest.raises(ConfigError, match=message):
        MCPManager.create_from_server("a")


def test_only_the_projects_own_file_may_be_absent(file):
    assert MCPManager.list_servers() == []
    with pytest.raises(ConfigError, match=r"cannot read other\.json"):
        MCPManager.list_servers("other.json")


URL, KEYED = "https://a.test/mcp", {"url": "https://a.test/mcp", "headers": {"Authorization": "old"}}


@pytest.mark.parametrize(
    ("entry", "given", "expected"),
    [
        ({"url": URL}, {}, Remote(URL)),
        ({"url": URL, "type": "sse"}, {}, Remote(URL, type="sse")),
        ({"url": URL, "type": "sse"}, {"transport": "streamable-http"}, Remote(URL)),
        ({}, {"url": "https://a.test/sse"}, Remote("https://a.test/sse", type="sse")),
        ({"type": "stdio", "command": "x"}, {"url": URL}, Remote(URL)),
        ({"type": "http", "url": URL}, {"command": "x"}, Stdio("x")),
        (KEYED, {"headers": {"authorization": "new"}}, Remote(URL, {"authorization": "new"})),
        (KEYED, {"url": "https://b.test/mcp"}, Remote("https://b.test/mcp")),
        ({"serverUrl": URL}, {}, Remote(URL)),
        ({"httpUrl": URL, "headers": {"Key": "old"}}, {"url": "https://b.test"}, Remote("https://b.test")),
    ],
)
def test_the_transport_follows_from_the_entry_and_the_arguments(entry, given, expected):
    assert transport_of(entry, given) == expected


def test_a_misspelt_option_is_refused(file):
    with pytest.raises(ConfigError, match="did you mean trusted"):
        MCPManager.create_from_server("a", command="x", trustd=True)


def test_a_missing_extra_names_the_command_that_adds_it(file, monkeypatch):
    monkeypatch.setattr(extras, "installed", extras.installed.__wrapped__)
    monkeypatch.setitem(sys.modules, "mcp", None)
    with pytest.raises(ConfigError, match=re.escape(extras.command("mcp"))):
        MCPManager.create_from_server("a", command="x")
