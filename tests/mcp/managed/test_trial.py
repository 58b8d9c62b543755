import socket
import sys

import httpx
import pytest

from ferrule import InvalidCall, Unavailable
from ferrule.mcp.failures import Code
from tests.support.mcp_mocks import OAUTH_SCRIPT


@pytest.mark.parametrize("code", Code)
async def test_each_failure_has_its_code_and_is_stored(stored, mocks, tmp_path, code):
    (plain := tmp_path / "plain").touch()
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        server = {
            "COMMAND_NOT_FOUND": lambda: {"command": str(tmp_path / "absent")},
            "COMMAND_PERMISSION_DENIED": lambda: {"command": str(plain)},
            "COMMAND_START_FAILED": lambda: {"command": "sh", "args": ["-c", "echo no disk >&2; exit 1"]},
            "TIMEOUT": lambda: {"command": sys.executable, "args": mocks.args("mute")},
            "CONNECTION_FAILED": lambda: {"url": f"http://127.0.0.1:{deaf.getsockname()[1]}/mcp"},
            "HTTP_ERROR": lambda: {"url": f"{mocks.serve()}/nowhere"},
            "RPC_ERROR": lambda: {"command": sys.executable, "args": mocks.args("refuse")},
            "PROTOCOL_ERROR": lambda: {"command": sys.executable, "args": mocks.args("garble")},
        }[code.name]()
        await stored("add", "bad", **server)
        found = await stored("test", "bad", timeout_s=0.3 if code is Code.TIMEOUT else 30)
    assert (found.success, found.code) == (False, code) and found.hint
    assert found.stderr == ("no disk" if code is Code.COMMAND_START_FAILED else "")
    kept = await stored("show", "bad")
    assert (kept.last_test_status, kept.last_test.code, kept.last_connected) == ("failed", code, None)


async def test_a_test_stores_the_tools_and_leaves_the_live_connection_alone(stored, runtime):
    await stored.add()
    pid = (await runtime.call("mock.process"))["pid"]
    found = await stored("test", "mock")
    kept = await stored("show", "mock")
    assert (kept.last_test_status, kept.tools, kept.tools[0].name) == ("ok", found.tools, "echo")
    assert (await runtime.call("mock.process"))["pid"] == pid


@pytest.mark.parametrize("client", [{}, {"client_id": "known", "client_secret": "hush-hush"}])
async def test_logging_in_and_out(stored, runtime, mocks, monkeypatch, client):
    monkeypatch.setattr("webbrowser.open", lambda url: httpx.get(url, follow_redirects=True, trust_env=False))
    await stored("add", "crm", url=mocks.serve(script=OAUTH_SCRIPT) + "/mcp")
    await stored("configure", "crm", state="everywhere")
    found = await stored("test", "crm")
    assert (found.needs_auth, found.auth_method) == (True, "oauth") and "mcp login crm" in found.hint
    assert (await stored("login", "crm", **client)).authenticated
    assert "crm.echo" in await stored.catalog()
    mocks.post("/expire")
    assert await runtime.call("crm.echo", {"text": "hi"}) == "hi"
    await stored("logout", "crm")
    with pytest.raises(Unavailable, match="mcp login crm"):
        await runtime.call("crm.echo", {"text": "hi"})
    await stored("login", "crm", **client)
    await stored("remove", "crm")
    await stored("add", "crm", url=f"{mocks.origin}/mcp")
    assert not (await stored("login_status", "crm")).authenticated


async def test_a_program_has_no_login(stored):
    await stored.add()
    with pytest.raises(InvalidCall, match="is a program"):
        await stored("login", "mock")
