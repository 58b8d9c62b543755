import socket
import sys

import pytest

from ferrule.mcp.probe import probe
from ferrule.mcp.servers import Remote, Stdio
from tests.support.mcp_mocks import OAUTH_SCRIPT


async def test_a_working_server_gives_its_tools_as_plain_json(mocks):
    found = await probe(Stdio(sys.executable, mocks.args()))
    assert (found.success, found.code) == (True, None)
    assert found.tools[0]["inputSchema"]["required"] == ["text"]


@pytest.mark.parametrize(
    ("quirk", "code", "said"),
    [
        ("mute", "TIMEOUT", "0.3 s"),
        ("refuse", "RPC_ERROR", "no licence"),
        ("garble", "PROTOCOL_ERROR", "MCP"),
    ],
)
async def test_a_bad_handshake_has_its_code(mocks, quirk, code, said):
    found = await probe(Stdio(sys.executable, mocks.args(quirk)), timeout_s=0.3 if quirk == "mute" else 30)
    assert (found.success, found.code) == (False, f"MCP_{code}")
    assert said in found.error and found.hint


async def test_a_command_that_cannot_start_has_its_code(tmp_path):
    (plain := tmp_path / "plain").touch()
    assert (await probe(Stdio(str(plain)))).code == "MCP_COMMAND_PERMISSION_DENIED"
    missing = await probe(Stdio(f"{plain} --flag"))
    assert missing.code == "MCP_COMMAND_NOT_FOUND" and "args" in missing.hint
    lost = await probe(Stdio("sh", cwd=str(tmp_path / "nowhere")))
    assert lost.code == "MCP_COMMAND_START_FAILED" and "nowhere" in lost.error


async def test_the_last_stderr_is_given_with_env_values_masked():
    found = await probe(Stdio("sh", ["-c", 'echo "bad login $DSN" >&2; exit 2'], {"DSN": "db://u:hunter2"}))
    assert (found.code, found.stderr) == ("MCP_COMMAND_START_FAILED", "bad login **********")


@pytest.mark.parametrize("type", ["http", "sse"])
async def test_http_failures_have_their_codes(mocks, type):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        found = await probe(Remote(f"http://127.0.0.1:{deaf.getsockname()[1]}/mcp?key=hunter2", type=type))
    assert found.code == "MCP_CONNECTION_FAILED" and "hunter2" not in repr(found)
    origin = mocks.serve(script=OAUTH_SCRIPT)
    found = await probe(Remote(f"{origin}/nowhere", type=type))
    assert (found.code, found.needs_auth) == ("MCP_HTTP_ERROR", False) and "404" in found.error
    for headers, method in (({}, "oauth"), ({"Authorization": "Bearer wrong"}, "header")):
        found = await probe(Remote(f"{origin}/{'sse' if type == 'sse' else 'mcp'}", headers, type))
        assert (found.code, found.needs_auth, found.auth_method) == ("MCP_HTTP_ERROR", True, method)
