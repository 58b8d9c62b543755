"""The official SDKs' clients, and `serve --stdio` as a real process."""

import json
import subprocess
from pathlib import Path

import pytest

from ferrule.server.mcp import protocol
from tests.mcp.conformance.__main__ import SUITE
from tests.support.commands import FERRULE
from tests.support.mcp_programs import NoNode, from_npm, node_environment
from tests.support.serving import bearer

pytestmark = pytest.mark.slow


def sdk_client(transport, mode):
    import mcp_types
    from mcp.client.client import Client

    async def fill_in(context, params):
        return mcp_types.ElicitResult(action="accept", content={"name": "Ada"})

    return Client(transport, mode=mode, elicitation_callback=fill_in)


def over_stdio(desk, log, *options):
    from mcp.client.stdio import StdioServerParameters, stdio_client

    arguments, env = ["-C", str(desk.folder), "serve", "--stdio", *options], {"FERRULE_HOME": str(desk.home)}
    return stdio_client(StdioServerParameters(command=FERRULE, args=arguments, env=env), errlog=log)


async def uses_everything(client):
    assert "desk_echo" in [each.name for each in (await client.list_tools()).tools]
    assert (await client.call_tool("desk_greet", {"visit": "sdk"})).content[0].text == "accept Ada"
    assert (await client.call_tool("desk_media")).content[1].mime_type == "image/png"
    assert "urgency" in (await client.get_prompt("triage")).messages[0].content.text
    assert "urgency" in (await client.read_resource("skill://triage/SKILL.md")).contents[0].text


def test_the_front_speaks_every_revision_that_the_sdk_does():
    from mcp_types.version import KNOWN_PROTOCOL_VERSIONS

    assert KNOWN_PROTOCOL_VERSIONS == protocol.HANDSHAKE_REVISIONS + protocol.STATELESS_REVISIONS


@pytest.mark.parametrize(("mode", "revision"), [("legacy", "2025-11-25"), ("auto", "2026-07-28")])
async def test_the_python_client_connects(served, mode, revision):
    import httpx2
    from mcp.client.streamable_http import streamable_http_client

    async with (
        httpx2.AsyncClient(headers=bearer(served.token()), trust_env=False, timeout=60) as http,
        sdk_client(streamable_http_client(f"{served.url}/mcp", http_client=http), mode) as client,
    ):
        assert client.protocol_version == revision
        await uses_everything(client)


def test_the_typescript_client_connects(served):
    try:
        modules, env = from_npm(*SUITE).parents[1], node_environment()
    except NoNode as missing:
        pytest.skip(str(missing))
    command = ["node", Path(__file__).with_name("client.cjs"), f"{served.url}/mcp", served.token()]
    ended = subprocess.run(command, env=env | {"NODE_PATH": str(modules)}, capture_output=True, timeout=60)
    assert ended.returncode == 0, ended.stderr.decode()
    assert json.loads(ended.stdout) == {
        "listed": True,
        "greeting": "accept Ada",
        "steps": ["one", "two"],
        "task": "5",
    }


async def test_two_stdio_clients_at_once_share_one_journal_and_neither_administers(
    desk, served, upstream, tmp_path
):
    upstream("mock")
    with open(tmp_path / "log", "w") as log:
        async with (
            sdk_client(over_stdio(desk, log), "legacy") as one,
            sdk_client(over_stdio(desk, log), "auto") as two,
        ):
            for client in (one, two):
                await uses_everything(client)
                names = [each.name for each in (await client.list_tools()).tools]
                assert "mock_echo" in names and not [name for name in names if name.startswith("admin")]
            refund = ("desk_refund", {"order": "shared", "amount": 80})
            [approval] = (await one.call_tool(*refund)).meta["ferrule/waiting"]["approvals"]
            served.admin("approvals.approve", id=approval["id"])
            assert (await two.call_tool(*refund)).structured_content["order"] == "shared"
    assert desk.noted("refund shared") == 1


def test_stdio_keeps_stdout_for_the_protocol_and_survives_bad_lines(desk, served):
    served.admin("companions.create", name="bo")
    call = {"jsonrpc": "2.0", "id": 3, "method": "tools/call", "params": {"name": "desk_noisy"}}
    large = json.dumps(call | {"id": 2, "params": {"name": "x" * 5_000_000}})
    lines = ["not json", "", large, "[" * 1000, json.dumps(call) + "\r"]
    ended = subprocess.run(
        [FERRULE, "-C", desk.folder, "serve", "--stdio", "--companion", "bo"],
        input="\n".join(lines),
        env={"FERRULE_HOME": str(desk.home)},
        capture_output=True,
        text=True,
        timeout=60,
    )
    *errors, reply = map(json.loads, ended.stdout.splitlines())
    assert [(each["id"], each["error"]["code"]) for each in errors] == [
        (None, -32700),
        (2, -32600),
        (None, -32600),
    ]
    assert reply["result"]["structuredContent"] == {"scopes": ["tools"], "companion": "bo"}
    assert ended.stderr.splitlines() == ["from the tool", "from its descriptor", "from its child ''"]
    assert ended.returncode == 0
